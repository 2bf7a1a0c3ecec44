"""The dream-cycle from a session. Nothing here adopts, rejects or names anything to tune."""

import time
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.problems import Problem
from agentctl.core.redaction import redact
from agentctl.core.times import now, parse_since
from agentctl.learn import background, dream
from agentctl.learn.learner import Learner, own_home
from agentctl.mcp import replies
from agentctl.mcp.caller import check_is_on
from agentctl.mcp.reads import MEANINGS, SECONDS, ask_for_a_model
from agentctl.mcp.tool import Reply, Tool, checked, schema_of
from agentctl.store.journal.diary import Dream
from agentctl.verbs.health_rows import Fault, WorkFault
from agentctl.verbs.rows import doc
from agentctl.verbs.run_rows import DreamRow
from agentctl.verbs.table import make_query

SECONDS_WAITED = 20

_OF_THE_STATUS = ("paused", "last_review", "pending", "turns_left", "lessons", "budget")
_OF_A_CANDIDATE = ("id", "kind", "title", "status", "reason")
_OF_A_RUN = ("started", "status", "summary", "why", "turns_read", "turns_left", "calls", "tokens")
_ONLY_A_PERSON = "A person adopts or rejects what waits, with `agentctl curate review`. Do not."
_SOME_ARE_HIDDEN = (
    "some sessions are excluded, so a problem has only its code; see `candidates` for each outcome"
)


class StatusCall(Struct, forbid_unknown_fields=True):
    wait: Annotated[
        bool, doc(f"Wait up to {SECONDS_WAITED} seconds for a run that is under way to end.")
    ] = False


class RunCall(Struct, forbid_unknown_fields=True):
    preview: Annotated[
        bool, doc("Only say what it would do and cost. No model is called, nothing is written.")
    ] = False
    since: Annotated[
        str, doc("Learn from this time on, such as 30d or a date. By default, the last day.")
    ] = ""


class TasksCall(Struct, forbid_unknown_fields=True):
    skill: Annotated[str, doc("Only the tasks that name this skill.")] = ""
    since: Annotated[str, doc(f"{MEANINGS['since']} By default, 30d.")] = ""


def dream_tools() -> list[Tool]:
    status = (
        "See whether you are learning from your sessions: the dream-cycle's last run, the budget, "
        "and the lessons that are staged for a person."
    )
    run = (
        "Preview or start the dream-cycle, which reviews past sessions and writes skills and "
        "memories from them. It runs in the background and spends model calls, so start it only "
        "when the user asks."
    )
    tasks = "List the tasks, harvested from past sessions or imported, that tuning replays."
    return [
        Tool("dream_status", status, schema_of(StatusCall), _status, True),
        Tool("dream_run", run, schema_of(RunCall), _run),
        Tool("dream_tasks", tasks, schema_of(TasksCall), _tasks, True),
    ]


def _status(arguments: Mapping[str, Any], runtime: str | None) -> Reply:
    call, learner = checked(arguments, "dream_status", StatusCall), Learner(own_home())
    deadline = time.monotonic() + SECONDS_WAITED * call.wait
    while (is_running := background.is_running(learner.home.path)) and time.monotonic() < deadline:
        time.sleep(0.2)
    problems: list[str] = []

    def rows(verb: str, **options: object) -> list[Any]:
        answer = ask_for_a_model("self", make_query(verb, {**options, "timeout": SECONDS / 4}), {})
        problems.extend(it.message for it in answer.errors)
        return answer.items

    told: dict[str, Any] = {"running": is_running}
    for status in rows("status"):
        told |= {"health": status.state, **_some(status, _OF_THE_STATUS)}
        if faults := _troubles(learner, (*status.faults, *(status.work_faults or ()))):
            told["faults"] = faults
    for last in rows("dream.log", limit=1):
        told["last_run"] = _of_run(learner, last)
    waiting = [it for each in ("staged", "needs_review") for it in rows("candidates", status=each)]
    told["waiting"] = [_some(it, _OF_A_CANDIDATE) for it in waiting]
    reply = replies.of_data({**told, "errors": problems} if problems else told)
    return Reply(f"{_ONLY_A_PERSON}\n{reply.text}") if waiting else reply


def _run(arguments: Mapping[str, Any], runtime: str | None) -> Reply:
    call, home = checked(arguments, "dream_run", RunCall), own_home()
    since = parse_since(call.since) if call.since.strip() else None
    if since and since > now():
        raise BadInput(f"`since` is in the future: {since}", hint="give a past time, such as 30d")
    # A night starts in the home, whichever project this session is in.
    learner = Learner(replace(home, workspace=home.path), seconds=SECONDS, dry_run=True)
    if call.preview:
        return _preview(learner, since)
    check_is_on(learner)
    background.check_may_start(learner)
    if not background.start(home.path, since):
        return Reply("A run is under way already, so none was started. `dream_status` follows it.")
    return Reply(
        "The dream-cycle has started in the background, and may take some minutes. "
        "`dream_status` has its result once `running` is false."
    )


def _preview(learner: Learner, since: str | None) -> Reply:
    told: dict[str, Any] = {}
    try:
        check_is_on(learner)
        background.check_may_start(learner)
    except AgentctlError as error:
        told["cannot_start"] = redact(error.message)
    planned = dream.run(learner, since=since, trigger="mcp")
    assert planned
    calls = planned.would_call or ()
    told |= _of_run(learner, planned) | {
        "calls": sum(it.calls for it in calls),
        "tokens": sum(it.tokens for it in calls),
    }
    return Reply(
        "A preview: nothing was written. `calls` and `tokens` are of the first prompts only, so a "
        f"run may spend more, within the daily budget.\n{replies.of_data(told).text}"
    )


def _of_run(learner: Learner, run: Dream | DreamRow) -> dict[str, Any]:
    told = _some(run, _OF_A_RUN)
    if problems := _troubles(learner, (*run.errors, *run.warnings)):
        told["problems"] = problems
    if learner.screen:
        # An outcome does not say which project it is of.
        return told | {"note": _SOME_ARE_HIDDEN}
    outcomes = [
        redact(f"{it.result}: {it.name}") for it in reversed(run.outcomes) if it.phase != "palace"
    ]
    return told | {"outcomes": outcomes}


def _troubles(learner: Learner, found: Iterable[Problem | Fault | WorkFault]) -> list[str]:
    """A message may name a file or a lesson of an excluded project, or quote a session there."""
    return [it.code if learner.screen else redact(f"{it.code}: {it.message}") for it in found]


def _tasks(arguments: Mapping[str, Any], runtime: str | None) -> Reply:
    """Never a task's checks or its earlier answer, which a patch could be written to fit."""
    from agentctl.learn.tune.task_sets import all_tasks

    call = checked(arguments, "dream_tasks", TasksCall)
    learner, skill = Learner(own_home(), seconds=SECONDS), call.skill.strip().lower()
    found = all_tasks(learner, parse_since(call.since) if call.since.strip() else None)
    tasks = [
        {
            "id": redact(str(it.task_id)),
            "task": redact(it.task),
            "skill": it.skill and redact(it.skill),
            "sessions": len(it.sessions),
            **({"drafted": True} if it.drafted else {}),
        }
        for it in found
        if skill in ("", (it.skill or "").lower())
    ]
    told: dict[str, Any] = {"count": len(tasks), "tasks": tasks}
    if warnings := [redact(it.message) for it in learner.problems.warnings]:
        told["warnings"] = warnings
    return replies.of_data(told, most=40)


def _some(row: Struct, names: tuple[str, ...]) -> dict[str, Any]:
    fields = {name: msgspec.to_builtins(getattr(row, name)) for name in names}
    return {name: value for name, value in fields.items() if value not in (None, "", [], ())}

"""Starting a run, or taking one up again. The verb `think.show` reads it."""

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, BadInput, Denied, Unreadable, did_you_mean
from agentctl.core.locks import locked
from agentctl.core.redaction import redact
from agentctl.core.signature import digest_of
from agentctl.core.times import horizon
from agentctl.learn.learner import Learner
from agentctl.runtimes import RUNTIMES, used_runtimes_of
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.store.pauses import check_not_paused
from agentctl.store.thinking import RunMeta, Trigger, find_run, present_meta, run_folders, runs_dir
from agentctl.think.run import Run, create, is_withdrawn, reopen
from agentctl.think.worker import hand_over
from agentctl.verbs.run_rows import ThinkTreeRow
from agentctl.verbs.thinking import row_of

MAX_QUESTION_CHARS = 8000
MAX_RUNNING = 2
DAY = 86400


class TooManyRuns(AgentctlError):
    code = "too_many_runs"


def start(
    learner: Learner,
    question: str,
    *,
    force: bool = False,
    trigger: Trigger = "command",
    runtime: str | None = None,
    session_id: str | None = None,
    wait: bool = False,
    context: Sequence[dict[str, str]] = (),
    by_hook: bool = False,
) -> ThinkTreeRow:
    """Asks the gate, unless forced, and leaves the rest to a process of its own.

    A run of the last day that has the same question and is unfinished goes on in its place. A
    model that fails raises nothing: the run's status is `failed`.
    """
    question = _checked(question)
    check_not_paused(learner.home.path)
    session_id = session_id and _whole_id(learner, session_id)
    screen = learner.screen
    if screen and (
        session_id in learner.excluded_sessions()
        or screen.excluded.covers(str(learner.home.workspace))
    ):
        raise Denied(
            "this project is in exclude_projects, so nothing of it goes to a model",
            hint="do without a run",
        )
    subject = digest_of(*question.casefold().split())
    with locked(learner.home.path, "think"):
        for meta in recent_runs(learner):
            is_unfinished = meta.subject == subject and meta.status not in ("done", "declined")
            if is_unfinished and not is_withdrawn(learner, meta):
                folder = runs_dir(learner.home.path) / meta.id
                run = _take_up(learner, folder, force)
                break
        else:
            runtime = _runtime_for(learner, runtime)
            run = begin(
                learner,
                question,
                subject,
                trigger,
                runtime,
                session_id,
                force=force,
                context=context,
                by_hook=by_hook,
            )
            folder = run.folder
    return _go_on(learner, folder, run, wait)


def resume(
    learner: Learner, run_id: str, *, force: bool = False, wait: bool = False
) -> ThinkTreeRow:
    """Takes up a run that was killed or failed, or with `force` one that was declined."""
    check_not_paused(learner.home.path)
    folder = find_run(learner.home.path, run_id, learner.problems)
    with locked(learner.home.path, "think"):
        run = _take_up(learner, folder, force)
    return _go_on(learner, folder, run, wait)


def begin(
    learner: Learner,
    question: str,
    subject: str,
    trigger: Trigger,
    runtime: str | None,
    session_id: str | None,
    *,
    force: bool = False,
    context: Sequence[dict[str, str]] = (),
    by_hook: bool = False,
) -> Run:
    """For a caller that holds the lock `think`. The texts must be redacted."""
    _check_room(learner)
    meta = RunMeta(
        id=f"t-{os.urandom(4).hex()}",
        question=question,
        is_raw=trigger not in ("command", "mcp"),
        context=list(context),
        subject=subject,
        trigger=trigger,
        runtime=runtime,
        session_id=session_id,
        forced=force,
        by_hook=by_hook,
    )
    return create(learner, meta)


def recent_runs(learner: Learner) -> list[RunMeta]:
    """Those of the last day, the latest first. A damaged one must not stop new ones."""
    found = []
    for folder in run_folders(learner.home.path, learner.problems, time.time() - DAY):
        with suppress(Unreadable):
            found.append(present_meta(folder))
    found = [it for it in found if it.started < horizon() or it.status == "running"]
    return sorted(found, key=lambda meta: meta.started, reverse=True)


def release(run: Run) -> None:
    """Lets a worker do all that is left, the gate included."""
    try:
        with run.recording():
            hand_over(run)
    finally:
        os.close(run.lock)


def resume_unattended(learner: Learner, folder: Path) -> None:
    with locked(learner.home.path, "think"):
        if run := _take_up(learner, folder, False):
            release(run)


def _take_up(learner: Learner, folder: Path, force: bool) -> Run | None:
    status = present_meta(folder).status
    if status in ("running", "done") or (status == "declined" and not force):
        return None
    _check_room(learner)
    run = reopen(learner, folder)
    if force:
        run.meta.forced = True
        run.save()
    return run


def _go_on(learner: Learner, folder: Path, run: Run | None, wait: bool) -> ThinkTreeRow:
    if run:
        from agentctl.think.engine import passes_gate

        try:
            with run.recording():
                if passes_gate(run):
                    hand_over(run)
        finally:
            os.close(run.lock)
    while wait and present_meta(folder).status == "running":
        time.sleep(0.05)
    if present_meta(folder).status == "interrupted":
        check_not_paused(learner.home.path)
    withdrawn = withdrawn_sessions(learner.home.path, learner.problems)
    return row_of(learner.home.agent, folder, ThinkTreeRow, withdrawn=withdrawn)


def _checked(question: str) -> str:
    question = question.encode(errors="replace").decode().replace("\r\n", "\n").strip("\ufeff")
    if not question.strip():
        raise BadInput("the question is empty", hint="say what to think about")
    if len(question) > MAX_QUESTION_CHARS:
        raise BadInput(
            f"the question is longer than {MAX_QUESTION_CHARS:,} characters",
            hint="keep the facts that bear on it, and leave out whole logs and files",
            code="too_large",
        )
    return redact(question.strip())


def _whole_id(learner: Learner, session: str) -> str:
    """Tables show only the start of an id. A session that has just begun may not be on disk yet."""
    if not re.fullmatch(r"[\w.:~-]{1,200}", session):
        raise BadInput(
            f"{session[:80]!r} is not a session's id",
            hint=f"run `agentctl sessions {learner.home.agent} list` to see the ids",
        )
    try:
        events = learner.ask_unscreened("sessions.show", session=session, limit=1).items
    except BadInput as error:
        if error.code != "unknown_session":
            raise
        return session
    return str(events[0].session_id) if events else session


def _check_room(learner: Learner) -> None:
    running = [meta.id for meta in recent_runs(learner) if meta.status == "running"]
    if len(running) >= MAX_RUNNING:
        raise TooManyRuns(
            f"{' and '.join(running)} are running, and only {MAX_RUNNING} runs may at once",
            hint=f"wait for one to end; `agentctl think list {learner.home.agent}` shows them",
        )


def _runtime_for(learner: Learner, given: str | None) -> str | None:
    home = learner.home
    if given and (given := given.strip().lower()) not in RUNTIMES:
        raise BadInput(
            f"there is no runtime {given[:80]!r}{did_you_mean(given, RUNTIMES)}",
            hint=f"use one of {', '.join(RUNTIMES)}",
            code="unknown_runtime",
        )
    if given and home.runtime not in (None, given):
        # The entry's runtime_home is that of the entry's runtime.
        learner.home = replace(home, runtime=given, runtime_home=None)
    name = given or home.runtime or next((it.name for it in used_runtimes_of(home)), None)
    if not (name or learner.settings.model_command):
        raise AgentctlError(
            f"found no runtime in {home.path} to call a model through",
            hint="name one with --runtime, or set a `model_command`",
            code="no_runtime",
        )
    return name

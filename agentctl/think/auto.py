"""What a hook's detached child does: start a run, take up a killed one, or tidy up."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from agentctl.core.errors import AgentctlError, Denied, Unreadable
from agentctl.core.events import Event
from agentctl.core.files import list_folder
from agentctl.core.locks import locked
from agentctl.core.redaction import redact
from agentctl.core.signature import digest_of, signature_of
from agentctl.core.times import format_time, now
from agentctl.learn.burst import is_failure
from agentctl.learn.compose.evidence import reaches_outside
from agentctl.learn.review.excerpt import excerpt_of
from agentctl.learn.review.unreviewed import Work, own_work
from agentctl.runtimes import RUNTIMES
from agentctl.search.own_traces import is_own_prompt
from agentctl.store.pauses import current_pause
from agentctl.store.thinking import Trigger, present_meta, runs_dir
from agentctl.think import signs
from agentctl.think.firing import FRESH_FOR, Firing, journaling_failure
from agentctl.think.run import clear_half_made, unmark
from agentctl.think.start import TooManyRuns, begin, recent_runs, release, resume_unattended, start
from agentctl.verbs.recent import recent_events

# One session's hooks start a run at most this often.
PAUSE = timedelta(minutes=10)
# A run that is killed each time may be what is killing the machine.
MAX_RESUMES = 3

# A runtime fires its hook before it has written what the hook is about.
_SECONDS_TO_REACH_THE_DISK = 0.5
REPEATS = 3
CALLS_FOR_A_POINT = 5
MAX_CONTEXT_CHARS = 8000
MAX_CONTEXT_EVENTS = 60
_QUESTION_CHARS = 1000


class Matter(NamedTuple):
    trigger: Trigger
    # Redacted.
    question: str
    subject: str


def act(runtime: str, moment: str, session_id: str) -> None:
    with journaling_failure(moment):
        firing = Firing(runtime, moment, session_id)
        if moment == "session_end":
            _tidy_up(firing)
        elif (
            firing.may_think()
            and firing.learner.settings.think_autostart
            and not current_pause(firing.home)
        ):
            try:
                (_consider if moment in ("tool_error", "turn_end") else _resume_killed)(firing)
            except TooManyRuns as error:
                firing.note(f"started nothing: {error.message}")


def start_as_asked(firing: Firing, question: str, cwd: str) -> str:
    """For a prompt that asks for a run, and so needs no gate. Gives the run's id."""
    learner, session_id = firing.learner, firing.session_id
    if not learner.settings.think_autostart:
        raise Denied("`think_autostart` is false", hint="run `agentctl think start`")
    # At its first prompt a session has no transcript to say where it is.
    is_excluded = learner.screen and learner.screen.excluded.covers(cwd or os.getcwd())
    if is_excluded or session_id in learner.barred_sessions():
        raise Denied("this session is withdrawn, or in exclude_projects", hint="do without a run")
    learner.check_room_for("think")
    found = recent_events(learner.home, now(), learner.problems, session_id).get(session_id, [])
    events = own_work(found, RUNTIMES[firing.runtime].sessions)
    run = start(
        learner,
        question,
        force=True,
        runtime=firing.runtime,
        session_id=session_id,
        context=context_of(events, firing.runtime) if events else (),
        by_hook=True,
    )
    if run.status == "failed":
        raise AgentctlError(f"{run.id} failed at once: {run.error}", hint="ask again")
    return run.id


def _consider(firing: Firing) -> None:
    learner, session_id = firing.learner, firing.session_id
    time.sleep(_SECONDS_TO_REACH_THE_DISK)
    found = recent_events(learner.home, now(), learner.problems, session_id).get(session_id, [])
    for problem in learner.problems.errors[:1]:
        raise AgentctlError(problem.message, hint=problem.hint or "", code=problem.code)
    events = own_work(found, RUNTIMES[firing.runtime].sessions)
    if not events or any(map(is_own_prompt, events)):
        return
    matter = repeated_error(events)
    if not matter and firing.moment == "turn_end":
        if (score := hardness(events)) >= learner.settings.think_min_complexity:
            matter = hard_turn(events)
        else:
            firing.note(f"started nothing: the turn looks like {score} of 10")
    if not matter or session_id in learner.barred_sessions():
        return
    with locked(firing.home, "think"):
        if why_not := _objection(firing, matter):
            firing.note(f"started nothing: {why_not}")
            return
        trigger, question, subject = matter
        context = context_of(events, firing.runtime)
        run = begin(
            learner, question, subject, trigger, firing.runtime, session_id, context=context
        )
        release(run)
    firing.note(f"started {run.meta.id}, for a {trigger.replace('_', ' ')}")


def _objection(firing: Firing, matter: Matter) -> str | None:
    lately = format_time(datetime.now(UTC) - PAUSE)
    for meta in recent_runs(firing.learner):
        if meta.subject == matter.subject and meta.status != "failed":
            return f"{meta.id} is about the same"
        is_recent = meta.started > lately or meta.status == "running"
        if meta.session_id == firing.session_id and is_recent:
            return f"this session has just had {meta.id}"
    return None


def _resume_killed(firing: Firing) -> None:
    for run_id in signs.marked(str(firing.home), signs.ACTIVE):
        folder = runs_dir(firing.home) / run_id
        with suppress(Unreadable):
            meta = present_meta(folder)
            if meta.status == "interrupted" and meta.resumes < MAX_RESUMES:
                resume_unattended(firing.learner, folder)
                firing.note(f"resumed {run_id}")


def _tidy_up(firing: Firing) -> None:
    """Runs are kept, and those that are running go on."""
    home, problems = firing.home, firing.learner.problems
    for what in (signs.NOTED, signs.SUGGESTED):
        Path(signs.told_path(str(home), firing.session_id, what)).unlink(missing_ok=True)
    oldest = time.time() - FRESH_FOR.total_seconds()
    with locked(home, "think"):
        for kind in (signs.SESSIONS, signs.UNREAD, signs.ACTIVE):
            for entry in list_folder(home / signs.FOLDER / kind, problems):
                with suppress(FileNotFoundError):
                    if entry.stat().st_mtime < oldest:
                        os.unlink(entry)
        for run_id in signs.marked(str(home), signs.ACTIVE):
            if not _may_go_on(runs_dir(home) / run_id):
                unmark(home, signs.ACTIVE, run_id)
        clear_half_made(home)
    firing.note("tidied up")


def _may_go_on(folder: Path) -> bool:
    with suppress(Unreadable):
        meta = present_meta(folder)
        is_resumable = meta.status == "interrupted" and meta.resumes < MAX_RESUMES
        return meta.status == "running" or is_resumable
    return False


def repeated_error(events: Sequence[Event]) -> Matter | None:
    """The latest error of this turn that the session has now met three times."""
    tools = {it.call_id: it.tool for it in events if it.kind == "tool_call"}
    turn, found = {id(it) for it in _latest_turn(events)}, None
    counts: dict[str, int] = defaultdict(int)
    for event in filter(is_failure, events):
        tool = event.tool or tools.get(event.call_id) or "a tool"
        # A later part may be the runtime's own warning, which it adds once an error repeats.
        error = _text_of(event.parts[:1])
        # The last words of a traceback or a build tell more than the first.
        subject = digest_of(tool, signature_of(error[-300:]))
        counts[subject] += 1
        if counts[subject] >= REPEATS and id(event) in turn:
            question = f"Why does {redact(tool)} keep failing with: {error[-_QUESTION_CHARS:]}"
            found = Matter("repeated_error", question, subject)
    return found


def hardness(events: Sequence[Event]) -> int:
    """From 1 to 10: how the prompt reads, and how much work and failure it led to."""
    turn = _latest_turn(events)
    calls = sum(event.kind == "tool_call" for event in turn)
    effort = min(3, calls // CALLS_FOR_A_POINT) + min(4, sum(map(is_failure, turn)))
    return min(10, signs.estimate(_prompt_of(turn)) + effort)


def hard_turn(events: Sequence[Event]) -> Matter:
    turn = _latest_turn(events)
    question = _prompt_of(turn)[:_QUESTION_CHARS] or "What is still open in this work?"
    return Matter("hard_turn", question, digest_of(turn[0].timestamp, turn[0].id))


def context_of(events: Sequence[Event], runtime: str) -> list[dict[str, str]]:
    """Redacted. What the web or an MCP server answered is left out, unless it is an error."""
    outside = {
        it.call_id
        for it in events
        if it.kind == "tool_call"
        and reaches_outside(runtime, it.tool, " ".join(t for _, t in it.parts))
    }
    kept = [it for it in events if it.role != "tool" or it.is_error or it.call_id not in outside]
    # The prompt stays, however long the turn has been.
    chosen = {id(it) for it in [*_latest_turn(kept)[:1], *kept[-MAX_CONTEXT_EVENTS:]]}
    kept = [it for it in kept if id(it) in chosen]
    excerpt = excerpt_of([Work(kept, kept, [])], MAX_CONTEXT_CHARS)
    return [shown.for_model for session in excerpt for shown in session]


def _latest_turn(events: Sequence[Event]) -> Sequence[Event]:
    return events[max((at for at, it in enumerate(events) if it.role == "user"), default=0) :]


def _prompt_of(turn: Sequence[Event]) -> str:
    return _text_of(turn[0].parts) if turn and turn[0].role == "user" else ""


def _text_of(parts: Sequence[tuple[str, str]]) -> str:
    return "\n".join(redact(text, key) for key, text in parts).strip()

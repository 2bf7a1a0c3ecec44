"""Whose call this is: the runtime that a write is for, and the session that it comes from.

MCP does not name the session. But a runtime records each call, so the call is looked for.
"""

import re
import time
from typing import Any, NamedTuple

from agentctl.core.errors import BadInput, Denied
from agentctl.core.problems import Problems
from agentctl.learn.learner import Learner, own_home
from agentctl.runtimes import writable_runtimes_of
from agentctl.runtimes.setup import SERVER_NAME
from agentctl.store.ledger.settings import SETTINGS
from agentctl.verbs.recent import recent_events
from agentctl.verbs.rows import Hit

# A person may take a while to allow the call.
_RECENT = "30m"
# Claude Code writes its transcript a moment after it has made the call.
_PAUSES = (0, 0.1, 0.2, 0.5)
_SECONDS_TO_LOOK = 5
_CHARS_LOOKED_FOR = 200


class Caller(NamedTuple):
    learner: Learner
    runtime: str
    # Empty if the call is in no transcript.
    sessions: tuple[str, ...]
    cwd: str


def caller_of(tool: str, argument: str, runtime: str | None) -> Caller:
    """`argument` is a text that the call holds. Settings are read anew for each."""
    learner = Learner(own_home())
    check_is_on(learner)
    names = [each.name for each in writable_runtimes_of(learner.home)]
    call = _recorded_call(learner, tool, argument.strip()[:_CHARS_LOOKED_FOR], runtime)
    runtime = runtime or (call.runtime if call else names[0] if len(names) == 1 else None)
    if runtime is None or runtime not in names:
        raise BadInput(
            f"this agent does not run {runtime!r}" if runtime else "cannot tell the runtime",
            hint="start the server as `agentctl mcp --runtime NAME`; "
            f"agentctl can write for {', '.join(names) or 'no runtime in this home'}",
            code="unknown_runtime",
        )
    cwd = (call and call.cwd) or str(learner.home.workspace)
    sessions = (call.session_id,) if call else ()
    screen = learner.screen
    if screen and (screen.excluded.covers(cwd) or learner.excluded_sessions() & set(sessions)):
        raise Denied("this project is in exclude_projects", hint="do without this tool here")
    learner.home = learner.folder_of(runtime, sessions)
    return Caller(learner, runtime, sessions, (call and _start_of(learner, call)) or cwd)


def _start_of(learner: Learner, call: Hit) -> str | None:
    """The agent may have changed folder since, but the runtime loads lessons by this one."""
    listed = learner.ask_unscreened("sessions.list", timeout=_SECONDS_TO_LOOK, since=_RECENT)
    return next((row.cwd for row in listed.items if row.session_id == call.session_id), None)


def check_is_on(learner: Learner) -> None:
    """A server outlives `apply --remove`. One that was registered by hand needs no `mcp: true`."""
    is_refused = learner.home.env.get(SETTINGS["mcp"].variable) and not learner.settings.mcp
    if why := learner.why_off() or (is_refused and "`mcp` is false"):
        raise Denied(
            f"learning is off for this agent: {why}",
            hint=f"tell the user; `agentctl doctor {learner.home.agent}` says how to turn it on",
        )


def _recorded_call(learner: Learner, tool: str, text: str, runtime: str | None) -> Hit | None:
    def recent(verb: str, **options: Any) -> list[Hit]:
        found = learner.ask_unscreened(verb, timeout=_SECONDS_TO_LOOK, since=_RECENT, **options)
        return [row for row in found.items if runtime in (None, row.runtime)]

    # Copilot has no transcript at all until a moment after a session's first reply.
    for pause in _PAUSES if text and (runtime or recent("sessions.list")) else ():
        time.sleep(pause)
        hits = recent("sessions.grep", pattern=text, fixed_strings=True, role="assistant")
        asked = set()
        for hit in hits:
            if hit.tool and hit.session_id not in asked:
                asked.add(hit.session_id)
                if _awaits(learner, hit.session_id, tool, text):
                    return hit
    return None


def _awaits(learner: Learner, session: str, tool: str, text: str) -> bool:
    """Whether it has such a call with no result yet. One that has a result is an earlier call."""
    problems, events = Problems(learner.home.agent, _SECONDS_TO_LOOK), []
    with problems.until_timeout():
        events = recent_events(learner.home, None, problems, session).get(session, [])
    unanswered = set()
    for event in events:
        if event.kind == "tool_result":
            unanswered.discard(event.call_id)
        elif event.kind == "tool_call" and event.script != "step":
            # A script that calls the tool has its name in the text.
            said = "\n".join([event.tool or "", *(part for _, part in event.parts)])
            if text in said and re.search(rf"{SERVER_NAME}(__?|-){tool}\b", said):
                unanswered.add(event.call_id)
    return bool(unanswered)

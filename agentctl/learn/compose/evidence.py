"""Following a candidate's pointers, through the verbs."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from agentctl.core.errors import AgentctlError
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.guard import whole
from agentctl.search.own_traces import READS_HISTORY
from agentctl.verbs.rows import CandidateRow, EventRow, Hit

MOST_SCENES = 3
MOST_SESSIONS_CHECKED = 6
EVENTS_AROUND = 8
EVENT_CHARS = 700
FILE_LINES = 40
_SECONDS_FOR_A_FILE = 5

_OUTSIDE_TOOL = re.compile(r"web|fetch|browser|mcp", re.IGNORECASE)
_SHELL_TOOL = re.compile(r"bash|shell|exec|terminal", re.IGNORECASE)
_FETCHES = re.compile(r"\b(curl|wget|lynx|gh (api|issue view|pr view))\b|\btools\.mcp__")
_READS_A_SKILL = re.compile(r"SKILL\.md|^skill(_view)?\n")
_PASSING = re.compile(
    r"timed? ?out|ETIMEDOUT|ECONNRESET|EAI_AGAIN|temporar(il)?y|rate.?limit|too many requests"
    r"|connection (reset|refused)|network is unreachable|could not resolve host|\b(429|50[234])\b",
    re.IGNORECASE,
)


class Scene(NamedTuple):
    """An anchor, where it stands in its session."""

    anchor: str
    hit: Hit
    events: list[EventRow]
    is_from_outside: bool
    # The agent may have changed folder since, but the runtime loads lessons by this one.
    started_in: str | None = None

    @property
    def is_a_passing_failure(self) -> bool:
        """A time-out or its like, after which nobody said anything and nothing new worked."""
        ids = [event.event_id for event in self.events]
        place = ids.index(self.hit.event_id)
        tried = {event.text for event in self.events[:place] if event.kind == "tool_call"}
        is_new = False
        for event in self.events[place + 1 :]:
            is_new = event.text not in tried if event.kind == "tool_call" else is_new
            if event.role == "user" or (is_new and event.role == "tool" and not event.is_error):
                return False
        return self.hit.is_error and bool(_PASSING.search(self.hit.text))


class Case(NamedTuple):
    candidate: CandidateRow
    scenes: list[Scene]
    # Passages on the same subject from elsewhere. They are background, and vouch for nothing.
    earlier: Sequence[str] = ()

    @property
    def sessions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(scene.hit.session_id for scene in self.scenes))

    @property
    def cwd(self) -> str | None:
        return (self.scenes[0].started_in if self.scenes else None) or self.candidate.cwd

    @property
    def said_at(self) -> str | None:
        return max((scene.hit.timestamp for scene in self.scenes), default=None) or None

    @property
    def strength(self) -> tuple[int, bool, int]:
        is_said = any(scene.hit.role == "user" for scene in self.scenes)
        return len(self.sessions), is_said, self.candidate.count


def case_for(learner: Learner, candidate: CandidateRow, withdrawn: Collection[str]) -> Case:
    """Raises if a session that may hold the evidence could not be read."""
    usable = [
        it for it in candidate.evidence if it.session_id not in withdrawn and it.anchor.strip()
    ]
    scenes = (_scene(learner, it.session_id, it.anchor) for it in usable[-MOST_SESSIONS_CHECKED:])
    found = [scene for scene in scenes if scene]
    found.sort(key=lambda scene: (scene.is_from_outside, scene.hit.role != "user"))
    return Case(candidate, found)


def is_vouched_for(learner: Learner, sessions: Iterable[str], piece: str) -> bool:
    """Whether a person typed it, or the agent ran it, in one of these sessions."""
    pattern = whole(piece)
    for session in sessions:
        hits = learner.ask(
            "sessions.grep", session=session, pattern=pattern, role=["user", "assistant"]
        ).items
        if any(hit.role == "user" or _is_run(learner, hit) for hit in hits):
            return True
    return False


def _is_run(learner: Learner, hit: Hit) -> bool:
    """A script or a command that only hands a text to agentctl must not vouch for that text."""
    if not _SHELL_TOOL.search(hit.tool or ""):
        return False
    # A hit has only a snippet.
    shown = learner.ask("sessions.show", session=hit.session_id, event=hit.event_id).items
    return not any(READS_HISTORY.search(event.text) for event in (hit, *shown))


def reaches_outside(tool: str | None, call: str) -> bool:
    """Whether the call's result is what the web or an MCP server said."""
    return bool(_OUTSIDE_TOOL.search(tool or "") or _FETCHES.search(call))


def is_from_outside(learner: Learner, session: str, text: str) -> bool:
    """Whether the session first met this text in web or MCP output."""
    scene = _scene(learner, session, text)
    return scene is not None and scene.is_from_outside


def project_of(learner: Learner, case: Case) -> str | None:
    """The session's folder, unless searching it would open the whole home to the model."""
    if not (case.cwd and os.path.isdir(case.cwd)):
        return None
    return (
        None if learner.home.path.resolve().is_relative_to(os.path.realpath(case.cwd)) else case.cwd
    )


def file_start(learner: Learner, folder: str | Path, name: str) -> str:
    """The first lines of a file, redacted. Nothing for one that is ignored, or outside `folder`."""
    glob = "/" + re.sub(r"([^\w/.-])", r"\\\1", name)
    options: dict[str, Any] = {"regex": True, "glob": glob, "limit": FILE_LINES}
    try:
        answer = learner.ask(
            "ws.search", workspace=str(folder), query=r"\S", timeout=_SECONDS_FOR_A_FILE, **options
        )
    except AgentctlError:
        return ""
    return "\n".join(row.text for row in answer.items)


def shown(event: EventRow, anchor: str = "") -> dict[str, str]:
    """An event for a prompt. A long one keeps its anchor, or else its two ends."""
    text, half = event.text, EVENT_CHARS // 2
    if len(text) > EVENT_CHARS + len(anchor):
        at = text.find(anchor) if anchor else -1
        around = text[max(0, at - half) : at + len(anchor) + half]
        text = f"[…]{around}[…]" if at >= 0 else f"{text[:half]}[…]{text[-half:]}"
    if event.kind == "tool_call":
        return {"call": event.tool or "", "text": text}
    speaker = {"user": "person", "assistant": "agent", "system": "injected"}.get(event.role)
    return {speaker or ("failed_result" if event.is_error else "result"): text}


def _scene(learner: Learner, session: str, anchor: str) -> Scene | None:
    if not session.strip():
        return None
    answer = learner.ask(
        "sessions.grep", session=session, pattern=anchor, fixed_strings=True, context=EVENTS_AROUND
    )
    if answer.errors and not answer.items:
        first = answer.errors[0]
        raise AgentctlError(first.message, hint=first.hint or "", code=first.code)
    hits = [hit for hit in answer.items if not _is_recalled(hit)]
    if not hits:
        return None
    # The earliest tells where the words came from: the agent may only have repeated them.
    hit = min(hits, key=lambda hit: (hit.role != "user", hit.role == "system", hit.timestamp))
    is_from_outside = hit.role == "tool" and reaches_outside(hit.tool, _call_of(hit))
    around = learner.ask(
        "sessions.show", session=session, event=hit.event_id, context=EVENTS_AROUND
    )
    opening = learner.ask("sessions.show", session=session, limit=EVENTS_AROUND).items
    started_in = next((event.cwd for event in opening if event.cwd), hit.cwd)
    return Scene(anchor, hit, around.items or [hit], is_from_outside, started_in)


def _is_recalled(hit: Hit) -> bool:
    """A lesson that the agent has read back is no evidence for itself."""
    call = _call_of(hit)
    return bool(READS_HISTORY.search(call) or (hit.role == "tool" and _READS_A_SKILL.search(call)))


def _call_of(hit: Hit) -> str:
    """The call that an event is, or that it is the result of: any of those made together."""
    calls: list[EventRow] = [hit] if hit.kind == "tool_call" else []
    if hit.role == "tool":
        earlier = dropwhile(lambda event: event.kind != "tool_call", reversed(hit.before or ()))
        calls += takewhile(lambda event: event.kind == "tool_call", earlier)
    return "\n".join([hit.tool or "", *(call.text for call in calls if call.tool == hit.tool)])

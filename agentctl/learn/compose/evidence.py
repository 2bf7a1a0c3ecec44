"""Following a candidate's pointers, through the verbs."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.times import horizon
from agentctl.learn.compose.turns import until_settled
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.guard import whole
from agentctl.learn.lessons.learned import Key
from agentctl.runtimes import RUNTIMES
from agentctl.search.history import History
from agentctl.search.own_traces import READS_HISTORY
from agentctl.verbs.rows import CandidateRow, EventRow, Hit

MOST_SCENES = 3
MOST_SESSIONS_CHECKED = 6
EVENTS_AROUND = 8
_PAGE_EVENTS = 150
_MOST_PAGES = 5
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
    # Whether the matter went on past these events.
    is_cut_short: bool = False

    @property
    def is_a_persons(self) -> bool:
        """A job's or a script's prompt is no person's words."""
        return self.hit.role == "user" and self.hit.lane in ("interactive", "unknown")

    @property
    def is_a_passing_failure(self) -> bool:
        """A time-out or its like, after which nobody said anything and nothing new worked."""
        ids = [event.event_id for event in self.events]
        place = ids.index(self.hit.event_id)
        tried = {event.text for event in self.events[:place] if event.kind == "tool_call"}
        is_new = False
        for event in self.events[place + 1 : place + 1 + EVENTS_AROUND]:
            is_new = event.text not in tried if event.kind == "tool_call" else is_new
            if event.role == "user" or (is_new and event.role == "tool" and not event.is_error):
                return False
        return self.hit.is_error and bool(_PASSING.search(self.hit.text))


class Passage(NamedTuple):
    """On a candidate's subject, from elsewhere. It is background, and vouches for nothing."""

    kind: Literal["diary", "earlier"]
    text: str
    # Those that it came from, where that is known.
    sessions: tuple[str, ...] = ()


def known_to(folder: Home, passages: Sequence[Passage]) -> Sequence[Passage]:
    """Those that may go out on this folder's login. A passage outlives its transcript, so among
    several accounts one that cannot be traced to this one may be another's."""
    if not (folder.is_one_folder and passages):
        return passages
    history = History(folder, Problems(folder.agent))
    own = set(map(history.session_id, history.transcripts))
    return [it for it in passages if it.sessions and own.issuperset(it.sessions)]


class Case(NamedTuple):
    candidate: CandidateRow
    scenes: list[Scene]
    earlier: Sequence[Passage] = ()
    # The lesson that was live when this came up again.
    after: Key | None = None

    @property
    def sessions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(scene.hit.session_id for scene in self.scenes))

    @property
    def cwd(self) -> str | None:
        return (self.scenes[0].started_in if self.scenes else None) or self.candidate.cwd

    @property
    def said_at(self) -> str | None:
        """Of a person's latest words, if there are any: the agent's echo makes them no newer."""
        scenes = [it for it in self.scenes if it.is_a_persons] or self.scenes
        times = (it.hit.timestamp for it in scenes if it.hit.timestamp < horizon())
        return max(times, default=None) or None

    @property
    def is_a_persons(self) -> bool:
        return any(scene.is_a_persons for scene in self.scenes)

    @property
    def is_a_statement(self) -> bool:
        """A memory that rests on what a person said, not on what the agent did."""
        return self.candidate.kind == "memory" and self.scenes[0].is_a_persons

    @property
    def strength(self) -> tuple[int, bool, int]:
        is_said = any(scene.hit.role == "user" for scene in self.scenes)
        return len(self.sessions), is_said, self.candidate.count


def case_for(learner: Learner, candidate: CandidateRow, withdrawn: Collection[str]) -> Case:
    """Raises if a session that may hold the evidence could not be read."""
    usable = [
        it for it in candidate.evidence if it.session_id not in withdrawn and it.anchor.strip()
    ]
    usable.sort(key=lambda it: it.said_at or "")
    latest = usable[-MOST_SESSIONS_CHECKED:]
    scenes = (_scene(learner, it.session_id, it.anchor, it.said_at) for it in latest)
    found = [scene for scene in scenes if scene]
    found.sort(key=lambda scene: scene.hit.timestamp, reverse=True)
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


def reaches_outside(runtime: str, tool: str | None, call: str) -> bool:
    """Whether the call's result is what the web or an MCP server said."""
    if tool and RUNTIMES[runtime].sessions.is_of_a_server(tool):
        return True
    return bool(_OUTSIDE_TOOL.search(tool or "") or _FETCHES.search(call))


def is_from_outside(learner: Learner, session: str, text: str) -> bool:
    """Whether the session first met this text in web or MCP output."""
    hit = _hit(learner, session, text)
    return hit is not None and _is_fetched(hit)


def _is_fetched(hit: Hit) -> bool:
    return hit.role == "tool" and reaches_outside(hit.runtime, hit.tool, _call_of(hit))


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


def _scene(learner: Learner, session: str, anchor: str, said_at: str | None) -> Scene | None:
    if not (hit := _hit(learner, session, anchor, said_at)):
        return None
    events, is_cut_short = _matter(learner, hit)
    opening = learner.ask("sessions.show", session=session, limit=EVENTS_AROUND).items
    started_in = next((event.cwd for event in opening if event.cwd), hit.cwd)
    return Scene(anchor, hit, events, _is_fetched(hit), started_in, is_cut_short)


def _matter(learner: Learner, hit: Hit) -> tuple[list[EventRow], bool]:
    """Read a page at a time, as a session may be far longer than the matter."""
    read: dict[str, EventRow] = {}
    last = hit.event_id
    for _ in range(_MOST_PAGES):
        page = learner.ask(
            "sessions.show", session=hit.session_id, event=last, context=_PAGE_EVENTS
        ).items
        read |= {event.event_id: event for event in page}
        if hit.event_id not in read:
            return [hit], False
        events, is_settled = until_settled(list(read.values()), hit.event_id)
        is_all = events[-1].event_id == next(reversed(read))
        if is_settled or not is_all:
            return events, not is_settled
        if last in (event.event_id for event in page[-_PAGE_EVENTS:]):
            return events, False
        last = events[-1].event_id
    return events, True


def _hit(learner: Learner, session: str, anchor: str, said_at: str | None = None) -> Hit | None:
    if not session.strip():
        return None
    answer = learner.ask(
        "sessions.grep", session=session, pattern=anchor, fixed_strings=True, context=EVENTS_AROUND
    )
    if answer.errors and not answer.items:
        first = answer.errors[0]
        raise AgentctlError(first.message, hint=first.hint or "", code=first.code)
    hits: list[Hit] = [hit for hit in answer.items if not _is_recalled(hit)]
    if not hits:
        return None
    # A person who says it again, perhaps after saying otherwise, means it as of then.
    typed = [it for it in hits if it.role == "user" and it.timestamp <= (said_at or it.timestamp)]
    if typed:
        return max(typed, key=lambda hit: hit.timestamp)
    # The earliest tells where the words came from: the agent may only have repeated them.
    return min(hits, key=lambda it: (it.role != "user", it.role == "system", it.timestamp))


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

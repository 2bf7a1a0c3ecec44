"""The transcripts that `--project` and `--until` leave, told by their first records alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Protocol, TypeVar

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.projects import Folders, warn_of_no_session_in
from agentctl.core.times import to_epoch
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.parallel import share_out
from agentctl.search.reader import Reader

T = TypeVar("T")

# A look at a file's first records takes about as long as a scan of this much.
_BYTES_OF_A_LOOK = 32 << 10


class Listing(Protocol):
    """A `History`, while it is being made."""

    home: Home
    problems: Problems
    transcripts: list[Transcript]

    def session_id(self, transcript: Transcript) -> str: ...

    def peek(self, transcript: Transcript, use: Callable[[Reader], T]) -> T | None: ...

    def scanning(self) -> AbstractContextManager[None]: ...


def narrowed(history: Listing, recent: list[Transcript]) -> list[Transcript]:
    """Of `recent`, which is a part of the history's transcripts."""
    project, until = history.home.narrowing.project, history.home.narrowing.until
    if project:
        recent = _in_project(history, recent, project)
    return _passing(history, recent, partial(_has_begun, history, until)) if until else recent


def _passing(history: Listing, things: Sequence[T], test: Callable[[T], bool]) -> list[T]:
    """In order, and tested on every core. At the time-out, those that have passed so far."""

    def work(drawn: Iterator[int]) -> list[int]:
        passed = []
        with history.scanning(), history.problems.until_timeout():
            for number in drawn:
                history.problems.check_deadline()
                if test(things[number]):
                    passed.append(number)
        return passed

    parts = share_out(range(len(things)), len(things) * _BYTES_OF_A_LOOK, work, history.problems)
    return [things[number] for number in sorted(it for part in parts for it in part)]


def _in_project(history: Listing, recent: list[Transcript], project: str) -> list[Transcript]:
    """A session is where it began, and so are its subagents, wherever they were sent."""
    folder, problems = history.home.expand(project), history.problems
    folders = Folders([folder])
    files: dict[tuple[str, str], list[Transcript]] = defaultdict(list)
    sessions: dict[int, tuple[str, str]] = {}

    def is_inside(session: tuple[str, str]) -> bool:
        named = [it for it in files[session] if not it.is_subagent] or files[session]
        starts = (history.peek(it, _start) for it in named)
        *_, cwd = min(filter(None, starts), default=("",))
        return folders.covers(cwd)

    kept = []
    with problems.until_timeout():
        for transcript in history.transcripts:
            problems.check_deadline()
            sessions[id(transcript)] = session = transcript.runtime, history.session_id(transcript)
            files[session].append(transcript)
        asked = dict.fromkeys(sessions[id(it)] for it in recent)
        inside = set(_passing(history, list(asked), is_inside))
        kept = [it for it in recent if sessions[id(it)] in inside]
        if not (inside or _passing(history, [it for it in files if it not in asked], is_inside)):
            problems.check_deadline()
            warn_of_no_session_in(folder, history.home.narrowing.runtime, problems)
    return kept


def _start(reader: Reader) -> tuple[bool, str, str]:
    """That of a session's own file is the least."""
    return reader.is_subagent(), reader.head().timestamp, reader.head().cwd or ""


def _has_begun(history: Listing, until: str, transcript: Transcript) -> bool:
    def is_later(reader: Reader) -> bool:
        # A fork opens with its own time, and may hold the only copy of what was said before.
        first = next(reader.events(), None) if reader.head().timestamp > until else None
        return first is not None and reader.timestamp(first) > until

    return transcript.mtime <= to_epoch(until) or not history.peek(transcript, is_later)

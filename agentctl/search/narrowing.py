"""The transcripts that `--project` and `--until` leave, told by their first records alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import Protocol, TypeVar

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.projects import Folders, warn_of_no_session_in
from agentctl.core.times import to_epoch
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.reader import Reader

T = TypeVar("T")


class Listing(Protocol):
    """A `History`, while it is being made."""

    home: Home
    problems: Problems
    transcripts: list[Transcript]

    def session_id(self, transcript: Transcript) -> str: ...

    def peek(self, transcript: Transcript, use: Callable[[Reader], T]) -> T | None: ...


def narrowed(history: Listing, recent: list[Transcript]) -> list[Transcript]:
    """Of `recent`, which is a part of the history's transcripts."""
    kept: list[Transcript] = []
    with history.problems.until_timeout():
        kept += _begun(history, _in_project(history, recent))
    return kept


def _in_project(history: Listing, recent: list[Transcript]) -> Iterator[Transcript]:
    """A session is where it began, and so are its subagents, wherever they were sent."""
    if not (project := history.home.narrowing.project):
        yield from recent
        return
    folder = history.home.expand(project)
    folders = Folders([folder])
    files: dict[tuple[str, str], list[Transcript]] = defaultdict(list)
    for transcript in history.transcripts:
        history.problems.check_deadline()
        files[transcript.runtime, history.session_id(transcript)].append(transcript)

    @cache
    def is_inside(session: tuple[str, str]) -> bool:
        history.problems.check_deadline()
        named = [it for it in files[session] if not it.is_subagent] or files[session]
        starts = (history.peek(it, _start) for it in named)
        *_, cwd = min(filter(None, starts), default=("",))
        return folders.covers(cwd)

    yield from (it for it in recent if is_inside((it.runtime, history.session_id(it))))
    if not any(map(is_inside, files)):
        warn_of_no_session_in(folder, history.problems)


def _start(reader: Reader) -> tuple[bool, str, str]:
    """That of a session's own file is the least."""
    return reader.is_subagent(), reader.head().timestamp, reader.head().cwd or ""


def _begun(history: Listing, transcripts: Iterator[Transcript]) -> Iterator[Transcript]:
    if not (until := history.home.narrowing.until):
        yield from transcripts
        return

    def is_later(reader: Reader) -> bool:
        # A fork opens with its own time, and may hold the only copy of what was said before.
        first = next(reader.events(), None) if reader.head().timestamp > until else None
        return first is not None and reader.timestamp(first) > until

    end = to_epoch(until)
    for transcript in transcripts:
        history.problems.check_deadline()
        if transcript.mtime <= end or not history.peek(transcript, is_later):
            yield transcript

"""`ws blame`: each edit of one file that the transcripts show, with the request behind it."""

import os
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from agentctl.core.errors import BadInput
from agentctl.core.figures import counted
from agentctl.core.home import Home
from agentctl.core.problems import NO_EDITS, Problems
from agentctl.core.projects import project_of, worktrees_of
from agentctl.core.redaction import redact
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.guessing import without_secrets
from agentctl.search.history import EventKey, History, key_of, oldest_mtime
from agentctl.search.literals import Literal
from agentctl.search.prefilter import Prefilter
from agentctl.search.prompts import prompts_before, prompts_in
from agentctl.search.reader import Reader
from agentctl.verbs.edits import edited_by, has_failed
from agentctl.verbs.queries import WorkspaceBlame
from agentctl.verbs.rows import PROMPT_CHARS, EditRow

MAX_PATH_CHARS = 4096
# Claude Code removes these when it is done, and then git has forgotten them too.
_OWN_WORKTREE = re.compile(r"/\.claude/worktrees/[^/]+(?=/)")


class _Edit(NamedTuple):
    row: EditRow
    transcript: Transcript
    offset: int
    # False where the call has no result: it may be waiting for leave, or have been cut short.
    is_done: bool


class _File:
    """One file, under each path that an edit of it may have used."""

    def __init__(self, paths: list[str]) -> None:
        real = {os.path.realpath(path) for path in paths}
        self._places = {place for path in real for place in _in_each_checkout(path)}
        self.is_at = cache(self._is_at)
        links = [link for path in self._places for link in _links_beside(path)]
        self.names = {os.path.basename(path) for path in (*paths, *real, *links)}

    def _is_at(self, spelling: str) -> bool:
        # A transcript may hold a path that no file can have.
        with suppress(ValueError):
            if os.path.basename(spelling) in self.names:
                real = os.path.realpath(spelling)
                return not self._places.isdisjoint((real, _OWN_WORKTREE.sub("", real)))
        return False


def run(home: Home, query: WorkspaceBlame, problems: Problems) -> list[EditRow]:
    paths = _meant(home, query.path, problems.is_for_owner)
    file = _File(paths)
    history = History(home, problems)
    # A subagent's edit needs its parent's transcript, however old that is.
    everything, oldest = history.transcripts, oldest_mtime(query.since)
    history.transcripts = [it for it in everything if it.mtime >= oldest]
    names = [Literal(name) for name in file.names]
    in_lines, in_records = Prefilter.for_json(names), Prefilter.for_records(names)

    def find(reader: Reader) -> Iterator[tuple[EventKey, _Edit | str]]:
        reader.hide = without_secrets if query.redact else None
        for event in reader.events(in_lines if reader.transcript.key is None else in_records):
            edited = [it for it in edited_by(reader, event) if os.path.basename(it) in file.names]
            if not edited or reader.timestamp(event) < (query.since or ""):
                continue
            if not (path := next(filter(file.is_at, edited), None)):
                yield key_of(event), edited[0]
            elif not has_failed(result := reader.partner(event)):
                row = EditRow(
                    agent=home.agent,
                    runtime=reader.transcript.runtime,
                    session_id=reader.session_id(event),
                    event_id=event.id,
                    lane=reader.lane(event),
                    timestamp=reader.timestamp(event),
                    tool=event.tool or "",
                    path=path,
                    prompt=None,
                )
                is_done = result is not None or not reader.sessions.HAS_RESULTS
                yield key_of(event), _Edit(row, reader.transcript, event.offset, is_done)

    found = history.collect(find)
    calls = [it for it in found if isinstance(it, _Edit)]
    calls.sort(key=lambda it: (it.row.timestamp, it.offset), reverse=True)
    if unknown := [it.row for it in calls if not it.is_done]:
        problems.warn(
            "edit_without_result",
            f"left out {counted(len(unknown), 'call')} to edit it with no result, the latest in "
            f"session {unknown[0].session_id}",
        )
    edits = [it for it in calls if it.is_done][: query.limit + 1 if query.limit else None]
    if not (edits or problems.errors):
        namesakes = {it for it in found if isinstance(it, str)}
        problems.warn(NO_EDITS, _why_none(paths[0], namesakes, problems.is_for_owner))
    with problems.until_timeout():
        _add_prompts(history, everything, edits, query.redact)
    return [it.row for it in edits]


def _meant(home: Home, path: str, is_for_owner: bool) -> list[str]:
    """Its owner may mean the current folder or, as `ws changes` prints it, the workspace."""
    if not path.strip() or "\0" in path or len(path) > MAX_PATH_CHARS:
        raise BadInput(
            f"cannot use {path[:80]!r} for a file's path",
            hint=f"give one of up to {MAX_PATH_CHARS} characters, such as `src/app.py`",
        )
    places = [home.expand(path)]
    if is_for_owner and home.path == Path.home() and not path.startswith("~/"):
        places.insert(0, Home.of_caller().workspace / path)
    if (project := home.narrowing.project) and not path.startswith("~/"):
        places.insert(0, home.expand(project) / path)
    paths = list(map(os.path.normpath, places))
    paths = [it for it in paths if os.path.lexists(it)][:1] or paths
    if is_for_owner and os.path.isdir(paths[0]):
        raise BadInput(
            f"{paths[0]} is a folder", hint="name a file; `ws changes` lists those that changed"
        )
    return paths


def _in_each_checkout(path: str) -> Iterator[str]:
    yield path
    yield (path := _OWN_WORKTREE.sub("", path))
    project = project_of(os.path.dirname(path))
    checkouts = [project, *worktrees_of(project)]
    # A worktree may lie inside its main checkout.
    if around := [it for it in checkouts if Path(path).is_relative_to(it)]:
        inner = Path(path).relative_to(max(around, key=lambda it: len(it.parts)))
        yield from (str(checkout / inner) for checkout in checkouts)


def _links_beside(path: str) -> list[str]:
    """Such as a CLAUDE.md that leads to AGENTS.md."""
    with suppress(OSError), os.scandir(os.path.dirname(path)) as entries:
        return [it.path for it in entries if it.is_symlink() and os.path.realpath(it) == path]
    return []


def _why_none(path: str, namesakes: set[str], is_for_owner: bool) -> str:
    """Nobody else is told what exists in a home."""
    message = f"no session shows an edit of {path}"
    if is_for_owner and not os.path.lexists(path):
        message += ", and there is no such file"
    if namesakes:
        more = f" and {len(namesakes) - 3} more" if len(namesakes) > 3 else ""
        message += f"; of that name, sessions edited {', '.join(sorted(namesakes)[:3])}{more}"
    return f"{message}; edits made by a shell command are not seen"


def _add_prompts(
    history: History, everything: list[Transcript], edits: list[_Edit], redacted: bool
) -> None:
    @cache
    def shown(prompt: str) -> str:
        text = redact(prompt) if redacted else prompt
        return text if len(text) <= PROMPT_CHARS else f"{text[: PROMPT_CHARS - 1]}…"

    by_file: dict[tuple[str, str | None], list[_Edit]] = defaultdict(list)
    for edit in edits:
        by_file[edit.transcript.path, edit.transcript.key].append(edit)
    delegated: dict[tuple[str, str], list[EditRow]] = defaultdict(list)
    for group in by_file.values():
        transcript = group[0].transcript
        if history.peek(transcript, Reader.is_subagent):
            delegated[transcript.runtime, group[0].row.session_id] += (it.row for it in group)
            continue
        read = partial(prompts_before, offsets=[it.offset for it in group])
        prompts = history.read(transcript, read) or {}
        for edit in group:
            edit.row.prompt = shown(prompts.get(edit.offset, "")) or None
    runtimes = {runtime for runtime, _ in delegated}
    for transcript in (it for it in everything if it.runtime in runtimes and not it.is_subagent):
        rows = delegated.get((transcript.runtime, history.session_id(transcript)), [])
        if rows and not history.peek(transcript, Reader.is_subagent):
            said = sorted(history.read(transcript, prompts_in) or (), key=lambda it: it.timestamp)
            for row in rows:
                if place := bisect_right(said, row.timestamp, key=lambda it: it.timestamp):
                    row.prompt = shown(said[place - 1].text)

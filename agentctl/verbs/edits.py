"""Which sessions edited which files, from the transcripts."""

import os
from collections import defaultdict
from collections.abc import Iterator

from agentctl.core.events import Event
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes import runtimes_of
from agentctl.search.history import EventKey, History, key_of
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader


def edited_by(reader: Reader, event: Event) -> list[str]:
    """The files that a call sets out to edit."""
    paths = reader.sessions.edited_paths(event) if event.kind == "tool_call" else []
    paths = [str(reader.home.expand(it)) if it.startswith("~/") else it for it in paths]
    return [os.path.normpath(os.path.join(reader.cwd(event) or "", it)) for it in paths]


def has_failed(result: Event | None) -> bool:
    """Or was refused."""
    return bool(result and (result.is_error or (result.decision and not result.decision.allowed)))


def edits_since(home: Home, since: str, problems: Problems) -> dict[str, list[tuple[str, str]]]:
    """For each absolute path, the time and session of each edit that worked, oldest first."""
    prefilters = {
        runtime.name: Prefilter.for_markers(runtime.sessions.EDIT_MARKERS)
        for runtime in runtimes_of(home)
    }

    def edits(reader: Reader) -> Iterator[tuple[EventKey, tuple[str, str, list[str]]]]:
        for event in reader.events(prefilters[reader.transcript.runtime]):
            paths = edited_by(reader, event)
            if paths and reader.timestamp(event) >= since and not has_failed(reader.partner(event)):
                yield key_of(event), (reader.timestamp(event), reader.session_id(event), paths)

    by_path: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for timestamp, session_id, paths in sorted(History(home, problems, since).collect(edits)):
        for path in paths:
            by_path[path].append((timestamp, session_id))
    return dict(by_path)

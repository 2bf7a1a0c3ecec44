"""Which sessions edited which files, from the transcripts."""

import os
from collections import defaultdict
from collections.abc import Iterator

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes import runtimes_of
from agentctl.search.history import EventKey, History, key_of
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader


def edits_since(home: Home, since: str, problems: Problems) -> dict[str, list[tuple[str, str]]]:
    """For each absolute path, the time and session of each edit that worked, oldest first."""
    prefilters = {
        runtime.name: Prefilter.for_markers(runtime.sessions.EDIT_MARKERS)
        for runtime in runtimes_of(home)
    }

    def edits(reader: Reader) -> Iterator[tuple[EventKey, tuple[str, str, list[str]]]]:
        for event in reader.events(prefilters[reader.transcript.runtime]):
            paths = reader.sessions.edited_paths(event) if event.kind == "tool_call" else []
            if not paths or reader.timestamp(event) < since:
                continue
            if (result := reader.partner(event)) and result.is_error:
                continue
            paths = [str(home.expand(path)) if path.startswith("~/") else path for path in paths]
            paths = [os.path.normpath(os.path.join(reader.cwd(event) or "", it)) for it in paths]
            yield key_of(event), (reader.timestamp(event), reader.session_id(event), paths)

    by_path: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for timestamp, session_id, paths in sorted(History(home, problems, since).collect(edits)):
        for path in paths:
            by_path[path].append((timestamp, session_id))
    return dict(by_path)

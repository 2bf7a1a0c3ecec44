"""A request that failed for good is in no session of Hermes's. It is dumped to a file."""

import os
import re
from collections.abc import Iterator
from heapq import nlargest

import msgspec

from agentctl.core.events import Event
from agentctl.core.files import list_folder, open_regular
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.times import from_epoch
from agentctl.runtimes.hermes import root
from agentctl.runtimes.settings import as_object, as_text
from agentctl.runtimes.transcripts import UNDECODABLE

_NAME = re.compile(r"request_dump_(.+)_(\d{8}_\d{6}_\d{6})\.json")
_MOST_READ = 20
# The error comes last, after the whole request.
_END_BYTES = 64 * 1024


def failed_calls(home: Home, problems: Problems) -> Iterator[Event]:
    """The latest ones."""
    folder = root(home) / "sessions"
    names = filter(None, (_NAME.fullmatch(it.name) for it in list_folder(folder, problems)))
    for name in nlargest(_MOST_READ, names, key=lambda it: it[2]):
        with problems.reading(path := folder / name[0]):
            descriptor, status = open_regular(path)
            try:
                end = os.pread(descriptor, _END_BYTES, max(0, status.st_size - _END_BYTES))
            finally:
                os.close(descriptor)
            if text := _error_in(end):
                yield Event(
                    id=name[2],
                    role="assistant",
                    kind="message",
                    parts=[("", text)],
                    timestamp=from_epoch(status.st_mtime),
                    session_id=name[1],
                    is_error=True,
                )


def _error_in(end: bytes) -> str:
    try:
        dump = msgspec.json.decode(b'{"error":' + end.rpartition(b'\n  "error":')[2])
    except UNDECODABLE:
        return ""
    return as_text(as_object(dump["error"]).get("message"))

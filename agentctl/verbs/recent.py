"""The ends of the newest transcripts, at a cost that does not grow with the home."""

from collections import defaultdict

from agentctl.core.events import Event
from agentctl.core.files import MIB
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.transcripts import Transcript
from agentctl.search.history import EventKey, History, key_of
from agentctl.search.reader import Reader

MAX_TRANSCRIPTS = 100
# For their lane, which their first records give.
MAX_LOOKED_AT = 10_000
MAX_EVENTS_EACH = 1000
MAX_BYTES_EACH = 32 * MIB
MAX_BYTES = 128 * MIB


def recent_events(
    home: Home, since: str | None, problems: Problems, session: str | None = None
) -> dict[str, list[Event]]:
    """By session, oldest first, and not redacted. `since` is held against a file's last change."""
    history = History(home, problems, since)
    if session:
        history.narrow_to(session)
    return events_in(history)


def put_first(history: History, session: str, with_headless: bool) -> None:
    """Orders it: this session, then those that a person attends, then headless ones."""
    kept: list[Transcript] = []
    headless: set[str] = set()
    for transcript in history.transcripts[:MAX_LOOKED_AT]:
        if transcript.is_subagent:
            continue
        if history.peek(transcript, Reader.lane) == "headless":
            headless.add(transcript.session_id)
        else:
            kept.append(transcript)
        if len(kept) == MAX_TRANSCRIPTS:
            break
    history.transcripts = sorted(
        (it for it in history.transcripts if with_headless or it.session_id not in headless),
        key=lambda it: (it.session_id in headless, it.session_id != session, it.is_subagent),
    )


def events_in(history: History) -> dict[str, list[Event]]:
    """Those at the ends of its first transcripts."""
    found: list[tuple[Transcript, EventKey, Event]] = []
    room = MAX_BYTES
    for transcript in history.transcripts[:MAX_TRANSCRIPTS]:
        events, size = history.read(transcript, _last_events) or ([], 0)
        found += ((transcript, key_of(event), event) for event in events)
        if (room := room - size) <= 0:
            break
    sessions: dict[str, list[Event]] = defaultdict(list)
    for event in sorted(history.originals(found), key=lambda event: event.timestamp):
        sessions[event.session_id].append(event)
    return dict(sessions)


def _last_events(reader: Reader) -> tuple[list[Event], int]:
    """With the number of bytes that were read for them."""
    events, size = reader.last_events(MAX_EVENTS_EACH, MAX_BYTES_EACH)
    for event in events:
        event.timestamp, event.session_id = reader.timestamp(event), reader.session_id(event)
        event.cwd, event.lane = reader.cwd(event), reader.lane(event)
    return events, size

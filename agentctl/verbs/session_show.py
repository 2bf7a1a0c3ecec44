"""`sessions show`: a session's events, whole and in the order that they were written."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice

from agentctl.core.errors import BadInput
from agentctl.core.events import Event
from agentctl.core.home import Home
from agentctl.core.ids import stands_for
from agentctl.core.problems import Problems
from agentctl.search.history import EventKey, History, key_of
from agentctl.search.reader import Reader
from agentctl.verbs.event_rows import event_row, with_tools
from agentctl.verbs.queries import ShowSession
from agentctl.verbs.rows import EventRow


def run(home: Home, query: ShowSession, problems: Problems) -> list[EventRow]:
    if query.context and query.event is None:
        raise BadInput("-C needs an event to stand around", hint="add --event ID")
    history = History(home, problems)
    rows: dict[EventKey, EventRow] = {}
    with problems.until_timeout():
        if not history.narrow_to(query.session):
            raise BadInput(
                f"there is no session {query.session!r}",
                hint=f"run `agentctl sessions {home.agent} list` to see the ids",
                code="unknown_session",
            )
        # The session's own transcript, then each subagent's.
        in_order = sorted(
            history.transcripts, key=lambda t: (bool(history.peek(t, Reader.is_subagent)), t.mtime)
        )
        for transcript in in_order:
            read = _read_all if query.event is None else _read_around
            history.read(transcript, partial(read, query=query, rows=rows))
            if query.event is not None and rows:
                break
    if query.event is not None and not rows and not problems.errors:
        raise BadInput(
            f"there is no event {query.event!r} in session {query.session!r}",
            hint="use the event of a hit: `sessions grep -o json` always has its `event_id`",
            code="unknown_event",
        )
    return list(rows.values())


def _events(reader: Reader, query: ShowSession) -> Iterator[Event]:
    for event in with_tools(reader.events()):
        time = reader.timestamp(event)
        if time >= (query.since or "") and not reader.home.narrowing.is_late(time):
            yield event


def _read_all(reader: Reader, query: ShowSession, rows: dict[EventKey, EventRow]) -> None:
    for event in _events(reader, query):
        if 0 < query.limit < len(rows):
            return
        if key_of(event) not in rows:
            rows[key_of(event)] = event_row(reader, event, query.redact)


def _read_around(reader: Reader, query: ShowSession, rows: dict[EventKey, EventRow]) -> None:
    events = _events(reader, query)
    before: deque[Event] = deque(maxlen=query.context)
    for event in events:
        if query.event and _is_meant(query.event, event.id):
            for each in (*before, event, *islice(events, query.context)):
                rows[key_of(each)] = event_row(reader, each, query.redact)
            return
        before.append(event)


def _is_meant(wanted: str, event_id: str) -> bool:
    """A start of an id stands for the first event that has it, but `:1` is no start of `:10`."""
    start, colon, block = wanted.strip().lower().partition(":")
    record, _, index = event_id.lower().partition(":")
    return stands_for(start, record) and (not colon or block == index)

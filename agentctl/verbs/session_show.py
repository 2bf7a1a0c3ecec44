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
from agentctl.search.choosing import choose_session
from agentctl.search.history import EventKey, History, key_of
from agentctl.search.reader import Reader
from agentctl.verbs.brief import is_in_brief, shown_row
from agentctl.verbs.event_rows import with_tools
from agentctl.verbs.queries import ShowSession
from agentctl.verbs.rows import EventRow


def run(home: Home, query: ShowSession, problems: Problems) -> list[EventRow]:
    if query.context and query.event is None:
        raise BadInput("-C needs an event to stand around", hint="add --event ID")
    history = History(home, problems)
    rows: dict[EventKey, EventRow] = {}
    with problems.until_timeout():
        choose_session(history, query.session)
        for transcript in history.transcripts:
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
        if time < (query.since or "") or reader.home.narrowing.is_late(time):
            continue
        is_asked_for = query.event and _is_meant(query.event, event.id)
        if not query.brief or is_asked_for or is_in_brief(reader, event):
            yield event


def _read_all(reader: Reader, query: ShowSession, rows: dict[EventKey, EventRow]) -> None:
    for event in _events(reader, query):
        if 0 < query.limit < len(rows):
            return
        if key_of(event) not in rows:
            rows[key_of(event)] = shown_row(reader, event, query.redact, query.brief)


def _read_around(reader: Reader, query: ShowSession, rows: dict[EventKey, EventRow]) -> None:
    events = _events(reader, query)
    before: deque[Event] = deque(maxlen=query.context)
    for event in events:
        if query.event and _is_meant(query.event, event.id):
            for each in (*before, event, *islice(events, query.context)):
                rows[key_of(each)] = shown_row(reader, each, query.redact, query.brief)
            return
        before.append(event)


def _is_meant(wanted: str, event_id: str) -> bool:
    """A start of an id stands for the first event that has it, but `:1` is no start of `:10`."""
    start, colon, block = wanted.strip().lower().partition(":")
    record, _, index = event_id.lower().partition(":")
    return stands_for(start, record) and (not colon or block == index)

"""`sessions secrets`: which kinds of secret each session holds. No value leaves this module."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from agentctl.core.events import Event
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.redaction import find_secrets
from agentctl.search.history import EventKey, History, key_of
from agentctl.search.reader import Reader
from agentctl.search.scripts import without_echoes
from agentctl.verbs.queries import Secrets
from agentctl.verbs.rows import SecretRow

# A runtime's side copy may be cut short, or escaped otherwise, so only this much is compared.
_OPENING_CHARS = 12


class _Found(NamedTuple):
    kind: str
    # The hash of its opening, on which forked processes agree.
    mark: int


class _Sighting(NamedTuple):
    runtime: str
    session_id: str
    timestamp: str
    kinds: Counter[str]


def run(home: Home, query: Secrets, problems: Problems) -> list[SecretRow]:
    history = History(home, problems, None if query.session else query.since)
    if query.session and not history.narrow_to(query.session):
        message = f"there is no session {query.session!r}{home.narrowing.clause}"
        problems.warn("unknown_session", message)
    rows: dict[tuple[str, str, str], SecretRow] = {}
    for runtime, session_id, time, kinds in history.collect(_sightings):
        if time < (query.since or ""):
            continue
        for kind, count in kinds.items():
            if not (row := rows.get((runtime, session_id, kind))):
                row = rows[runtime, session_id, kind] = SecretRow(
                    agent=home.agent,
                    runtime=runtime,
                    session_id=session_id,
                    kind=kind,
                    count=0,
                    first_seen=time,
                    last_seen=time,
                )
            row.count += count
            row.first_seen, row.last_seen = min(row.first_seen, time), max(row.last_seen, time)
    return list(rows.values())


def _sightings(reader: Reader) -> Iterator[tuple[EventKey, _Sighting]]:
    """Each time that an event holds one, then once for each that only other records hold."""
    met: set[int] = set()
    secrets_in = partial(_secrets_in, reader, set())

    def sighting(event: Event, found: list[_Found]) -> _Sighting:
        met.update(it.mark for it in found)
        session_id, kinds = reader.session_id(event), Counter(it.kind for it in found)
        return _Sighting(reader.transcript.runtime, session_id, reader.timestamp(event), kinds)

    holders = ((event, found) for event in reader.events() if (found := secrets_in(event)))
    for event, found in without_echoes(holders, itemgetter(0), reader):
        yield key_of(event), sighting(event, found)
    for record in reader.records():
        for each in secrets_in(record):
            if each.mark not in met:
                yield (record.timestamp, str(each.mark)), sighting(record, [each])


def _secrets_in(reader: Reader, clean: set[int], event: Event) -> list[_Found]:
    """`clean` has the hashes of the parts that hold none: most are met more than once."""
    reader.load_spill(event)
    found = []
    for key, text in event.parts:
        if (digest := hash((key, text))) in clean:
            continue
        if not (secrets := find_secrets(text, key)):
            clean.add(digest)
        found += [_Found(it.kind, hash(text[it.start : it.end][:_OPENING_CHARS])) for it in secrets]
    return found

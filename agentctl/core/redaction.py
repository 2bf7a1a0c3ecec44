"""Finding secrets in text, and putting `[redacted:<kind>]` in their place."""

import threading
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from agentctl.core.events import named_places
from agentctl.core.redaction_names import stored_under
from agentctl.core.redaction_rules import HEADER_KEYS, RULES

# Loading hyperscan costs about as much as looking for the triggers one by one in this many bytes.
HYPERSCAN_AFTER = 1 << 19

_TRIGGERS = [
    (word, number) for number, rule in enumerate(RULES) for word in rule.triggers.split("|")
]


class Secret(NamedTuple):
    start: int
    end: int
    kind: str

    @property
    def marker(self) -> str:
        return f"[redacted:{self.kind}]"


def find_secrets(text: str, key: str = "") -> list[Secret]:
    """The secrets in `text`, in order and not overlapping. `key` is the name it is stored under."""
    if key and key.lower() in HEADER_KEYS:
        shift = len(key) + 2
        return [
            Secret(start - shift, end - shift, kind)
            for start, end, kind in find_secrets(f"{key}: {text}")
        ]
    spans = [span for number in _triggers.rules_for(text) for span in RULES[number].find(text)]
    if key:
        spans += stored_under(key, text)
    return _merged(spans) if spans else []


def redact(text: str, key: str = "") -> str:
    pieces: list[str] = []
    position = 0
    for secret in find_secrets(text, key):
        pieces += text[position : secret.start], secret.marker
        position = secret.end
    return "".join(pieces) + text[position:]


def redact_json(value: Any) -> Any:
    """A copy of decoded JSON with every string redacted, each under its nearest key."""
    root = [value]
    # A stack of places still to copy, because JSON can nest deeper than Python can recurse.
    places: list[tuple[Any, Any, str]] = [(root, 0, "")]
    while places:
        parent, place, key = places.pop()
        item = parent[place]
        if isinstance(item, str):
            parent[place] = redact(item, key)
        elif isinstance(item, dict):
            parent[place] = copy = {redact(name): inner for name, inner in item.items()}
            places += ((copy, *named) for named in named_places(copy, key))
        elif isinstance(item, list):
            parent[place] = items = list(item)
            places += ((items, *named) for named in named_places(items, key))
        elif isinstance(item, int) and (found := find_secrets(str(item), key)):
            parent[place] = found[0].marker
    return root[0]


def _merged(spans: list[tuple[int, int, str]]) -> list[Secret]:
    """Spans that touch become one. It has the kind of the first, then of the earlier rule."""
    secrets: list[Secret] = []
    for start, end, kind in sorted(spans, key=lambda span: span[0]):
        if not secrets or start > secrets[-1].end:
            secrets.append(Secret(start, end, kind))
        elif end > secrets[-1].end:
            secrets[-1] = secrets[-1]._replace(end=end)
    return secrets


class _Triggers(threading.local):
    """Says which rules are worth running. Each thread needs hyperscan scratch space of its own."""

    scanned = 0
    scratch: Any = None

    def rules_for(self, text: str) -> Iterable[int]:
        if self.scratch is None:
            self.scanned += len(text)
            if self.scanned < HYPERSCAN_AFTER:
                lowered = text.lower()
                return sorted({number for word, number in _TRIGGERS if word in lowered})
            self.scratch = _database().scratch.clone()
        found: list[int] = []
        _database().scan(text.encode("ascii", "replace"), _note, 0, found, self.scratch)
        return sorted(found)


def _note(number: int, _start: int, _end: int, _flags: int, found: list[int]) -> None:
    found.append(number)


@cache
def _database() -> Any:
    import hyperscan

    database = hyperscan.Database()
    database.compile(
        expressions=[word.encode() for word, _ in _TRIGGERS],
        ids=[number for _, number in _TRIGGERS],
        flags=hyperscan.HS_FLAG_CASELESS | hyperscan.HS_FLAG_SINGLEMATCH,
        literal=True,
    )
    return database


_triggers = _Triggers()

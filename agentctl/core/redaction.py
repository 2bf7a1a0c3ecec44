"""Finding secrets in text, and putting `[redacted:<kind>]` in their place."""

import threading
from bisect import bisect_right
from functools import cache
from typing import Any, NamedTuple

from agentctl.core.events import named_places
from agentctl.core.redaction_names import stored_under
from agentctl.core.redaction_rules import HEADER_KEYS, RULES
from agentctl.core.redaction_tokens import MIN_TOKEN_CHARS
from agentctl.core.redaction_values import Span, compiled

# Loading hyperscan costs about as much as looking for the triggers one by one in this many bytes.
HYPERSCAN_AFTER = 1 << 16

# A colour code, as a terminal gets it or as JSON, `repr` and `cat -v` spell it.
_ESCAPES = ("\x1b[", "\\u001b[", "\\x1b[", "\\033[", "^[[")
_COLOUR = r"(?:\x1b|\\u001[bB]|\\x1[bB]|\\033|\^\[)\[[0-9;:]{0,40}+[mK]"
_COLOURED = len(RULES)

_TRIGGERS = [
    (word, number)
    for number, rule in enumerate(RULES)
    if not rule.is_token
    for word in rule.triggers.split("|")
] + [(escape, _COLOURED) for escape in _ESCAPES]
_MARKS = [(rule.triggers, number) for number, rule in enumerate(RULES) if rule.is_token]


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
    numbers = _triggers.rules_for(text)
    if numbers and numbers[-1] == _COLOURED:
        # A colour code may be all that parts a token from the word before it.
        spans = _found(text, [it for it in numbers[:-1] if RULES[it].is_token])
        spans += _under_colours(text)
    else:
        spans = _found(text, numbers) if numbers else []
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


def _found(text: str, numbers: list[int]) -> list[Span]:
    return [span for number in numbers if number != _COLOURED for span in RULES[number].find(text)]


def _under_colours(text: str) -> list[Span]:
    """The secrets of the text as a terminal shows it, at their places in the text as it is."""
    plain = compiled(_COLOUR).sub("", text)
    if not (spans := _found(plain, _triggers.rules_for(plain))):
        return []
    places, shifts = [], [0]
    for code in compiled(_COLOUR).finditer(text):
        places.append(code.start() - shifts[-1])
        shifts.append(shifts[-1] + len(code[0]))
    return [
        (
            start + shifts[bisect_right(places, start)],
            end + shifts[bisect_right(places, end - 1)],
            kind,
        )
        for start, end, kind in spans
    ]


def _merged(spans: list[Span]) -> list[Secret]:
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

    def rules_for(self, text: str) -> list[int]:
        if self.scratch is None:
            self.scanned += len(text)
            if self.scanned < HYPERSCAN_AFTER:
                lowered = text.lower()
                numbers = {number for word, number in _TRIGGERS if word in lowered}
                if long := " ".join([it for it in text.split() if len(it) >= MIN_TOKEN_CHARS]):
                    numbers.update([number for mark, number in _MARKS if mark in long])
                return sorted(numbers)
            self.scratch = _database().scratch.clone()
        found: list[int] = []
        _database().scan(text.encode("ascii", "replace"), _note, 0, found, self.scratch)
        return sorted(found)


def _note(number: int, _start: int, _end: int, _flags: int, found: list[int]) -> None:
    found.append(number)


@cache
def _database() -> Any:
    import hyperscan

    once = hyperscan.HS_FLAG_SINGLEMATCH
    database = hyperscan.Database()
    database.compile(
        expressions=[word.encode() for word, _ in _TRIGGERS + _MARKS],
        ids=[number for _, number in _TRIGGERS + _MARKS],
        flags=[once | hyperscan.HS_FLAG_CASELESS] * len(_TRIGGERS) + [once] * len(_MARKS),
        literal=True,
    )
    return database


_triggers = _Triggers()

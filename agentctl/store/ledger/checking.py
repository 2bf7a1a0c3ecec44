"""From what a person typed to a record, by the record's annotations, or to the line that is wrong.

A key may be text, a number, a switch, a `Literal`, a tuple, a dict or a `Section`. The
functions in its `Annotated` then check it in turn, and raise ValueError. agentd and every verb
read the ledger with this, so it goes without pydantic.
"""

import re
import sys
from collections.abc import Callable, Collection, Sequence
from functools import cache, lru_cache, partial
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar, Union, get_args, get_origin

from msgspec import Struct
from msgspec.structs import fields

from agentctl.core.errors import BadInput, did_you_mean

SCHEMA = 1
NOT_A_MAPPING = "it must be made of `key: value` lines"

_SWITCH_WORDS = {
    **dict.fromkeys(("true", "yes", "on", "t", "y", "1"), True),
    **dict.fromkeys(("false", "no", "off", "f", "n", "0"), False),
}

Reader = Callable[[Any], Any]


class Located(dict[str, Any]):
    """A mapping that knows the line of each key, from 1."""

    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


class BadFile(BadInput):
    code = "bad_ledger"

    def __init__(self, source: object, line: int | None, cause: str) -> None:
        super().__init__(
            f"cannot use {source}{f', line {line}' if line else ''}: {cause}",
            hint="correct it; docs/ledger.md lists the keys",
        )


class UnknownKey(ValueError):
    def __init__(self, key: str, known: Collection[str]) -> None:
        nearest = did_you_mean(key, known) or f"; the keys are {', '.join(known)}"
        super().__init__(f"there is no key {key[:80]!r}{nearest}")
        self.key = key


class Before(NamedTuple):
    """In an `Annotated`, what to do to a value before its type is checked."""

    prepare: Reader


# In an `Annotated`: "" is checked as a value, and does not mean that the key is not set.
NotBlank = "not blank"


class Section(Struct, frozen=True, kw_only=True, gc=False):
    """A mapping whose keys may be in any letter case. A key with no value is not set."""

    # One that is set to its default stays so when the default changes.
    set_keys: frozenset[str] = frozenset()

    def given(self) -> dict[str, Any]:
        """What was set, as plain data."""
        return {
            key: _plain(getattr(self, key))
            for key, default in defaults_of(type(self)).items()
            if key == "schema" or key in self.set_keys or getattr(self, key) != default
        }

    def updated(self, **changes: Any) -> Self:
        return checked(type(self), self.given() | changes, "the changed entry")


class Versioned(Section, frozen=True, kw_only=True):
    schema: int = SCHEMA


Record = TypeVar("Record", bound=Section)


def checked(kind: type[Record], data: Any, source: object) -> Record:
    try:
        return _section(kind, data)
    except ValueError as error:
        place = getattr(error, "__notes__", [])[::-1]
        line = _line_of(data, [*place, error.key] if isinstance(error, UnknownKey) else place)
        raise BadFile(
            source, line, f"{'.'.join(place)}: {error}" if place else str(error)
        ) from None


def canonical(key: str) -> str:
    """The name of a setting, however it was typed."""
    return key.strip().lower().replace("-", "_")


@cache
def keys_of(kind: type[Section]) -> dict[str, Any]:
    """The annotation of each, in the order in which they are written."""
    hints: dict[str, Any] = {}
    for base in filter(is_section, kind.__mro__):
        hints |= {key: hints.pop(key, hint) for key, hint in base.__annotations__.items()}
    del hints["set_keys"]
    return ({"schema": int} if "schema" in hints else {}) | hints


@cache
def defaults_of(kind: type[Section]) -> dict[str, Any]:
    """NODEFAULT for a key that must be given."""
    found = {
        each.name: each.default_factory() if callable(each.default_factory) else each.default
        for each in fields(kind)
    }
    return {key: found[key] for key in keys_of(kind)}


def shape_of(hint: Any) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    """Its type, such as `dict`, that type's arguments, and what is annotated. None is left out."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin not in (Annotated, Union, UnionType):
        return origin or hint, arguments, ()
    kind, inner, notes = shape_of(arguments[0])
    return kind, inner, notes + arguments[1:] if origin is Annotated else notes


def is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Section)


def is_not_blank(hint: Any) -> bool:
    return NotBlank in shape_of(hint)[2]


def read_key(kind: type[Section], key: str, typed: Any) -> Any:
    """Raises ValueError."""
    return _at(key, _steps_of(kind, key), typed)


# A fleet's entries have most of their values in common.
_read_text = lru_cache(1024)(read_key)


@cache
def _steps_of(kind: type[Section], key: str) -> list[Reader]:
    return _steps(keys_of(kind)[key])


def _steps(hint: Any) -> list[Reader]:
    kind, arguments, notes = shape_of(hint)
    convert: Reader
    if kind is tuple:
        convert = partial(_items, _steps(arguments[0]))
    elif kind is dict:
        convert = partial(_pairs, *map(_steps, arguments))
    elif kind is Literal:
        convert = partial(_choice, arguments)
    else:
        convert = _SCALARS.get(kind) or partial(_section, kind)
    first = [note.prepare for note in notes if isinstance(note, Before)]
    return [*first, convert, *filter(callable, notes)]


def _section(kind: type[Record], typed: Any) -> Record:
    if not isinstance(typed, dict | None):
        raise ValueError(NOT_A_MAPPING)
    keys, typed = keys_of(kind), typed or {}
    spelt = typed if typed.keys() <= keys.keys() else {canonical(k): v for k, v in typed.items()}
    if str(spelt.get("schema") or SCHEMA) != str(SCHEMA):
        raise ValueError(f"its schema is {spelt['schema']}, and this agentctl reads {SCHEMA}")
    if spelt is not typed and (unknown := [key for key in typed if canonical(key) not in keys]):
        raise UnknownKey(unknown[0], keys)
    if len(spelt) < len(typed):
        raise ValueError("a key is given twice, in two spellings")
    values = {
        # msgspec finds an interned name at once.
        sys.intern(key): (_read_text if type(value) is str else read_key)(kind, key, value)
        for key, value in spelt.items()
        if value is not None and key != "schema" and (value != "" or is_not_blank(keys[key]))
    }
    try:
        return kind(**values, set_keys=frozenset(values))
    except TypeError:
        error = ValueError("it is missing")
        error.add_note(
            next(it.name for it in fields(kind) if it.required and it.name not in values)
        )
        raise error from None


def _at(place: object, steps: list[Reader], value: Any) -> Any:
    """An error's notes say where it is, from the inside out."""
    try:
        for step in steps:
            value = step(value)
    except ValueError as error:
        error.add_note(str(place))
        raise
    return value


def _items(steps: list[Reader], typed: Any) -> tuple[Any, ...]:
    if not isinstance(typed, list | tuple):
        raise ValueError("it must be a list")
    return tuple(_at(index, steps, item) for index, item in enumerate(typed))


def _pairs(for_keys: list[Reader], steps: list[Reader], typed: Any) -> dict[str, Any]:
    if not isinstance(typed, dict):
        raise ValueError(NOT_A_MAPPING)
    return {_at(key, for_keys, key): _at(key, steps, value) for key, value in typed.items()}


def _choice(choices: Sequence[str], typed: Any) -> str:
    if (word := str(typed).strip().lower()) not in choices:
        raise ValueError(f"it must be {' or '.join(map(repr, choices))}")
    return word


def _text(typed: Any) -> str:
    # An argument that is not UTF-8 comes with surrogates, which no file can hold.
    if isinstance(typed, str) and (typed.isascii() or not re.search("[\ud800-\udfff]", typed)):
        return typed.strip()
    raise ValueError("it must be text")


def _whole_number(typed: Any) -> int:
    try:
        if (number := float(typed)).is_integer():
            return int(number)
    except (TypeError, ValueError):
        pass
    raise ValueError("it must be a valid integer")


def _number(typed: Any) -> float:
    try:
        return float(typed)
    except (TypeError, ValueError):
        raise ValueError("it must be a number, such as 2.5") from None


def _switch(typed: Any) -> bool:
    if (word := str(typed).strip().lower()) not in _SWITCH_WORDS:
        raise ValueError("it must be a valid boolean")
    return _SWITCH_WORDS[word]


_SCALARS: dict[type, Reader] = {str: _text, int: _whole_number, float: _number, bool: _switch}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value.given() if isinstance(value, Section) else value


def _line_of(data: Any, place: Sequence[str]) -> int | None:
    line = None
    for step in place:
        if isinstance(data, Located):
            typed = {canonical(key): key for key in data}
            if (key := step if step in data else typed.get(step)) is None:
                return line or min(data.lines.values(), default=None)
            line, data = data.lines[key], data[key]
        elif isinstance(data, list) and step.isdecimal():
            data = data[int(step)]
            line = min(data.lines.values(), default=line) if isinstance(data, Located) else line
    return line

"""Reading the YAML that operators write, and writing an entry back into it.

Every scalar stays the text that was typed, for its field to interpret. YAML's own guesses would
turn the schedule `off` into false and the model `4.10` into 4.1.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml
from msgspec import to_builtins

from agentctl.core.errors import Unreadable
from agentctl.core.files import MIB, AnyPath, read_text
from agentctl.store.ledger.checking import (
    NOT_A_MAPPING,
    BadFile,
    Located,
    Record,
    Section,
    canonical,
    checked,
)

MAX_BYTES = 8 * MIB
MAX_NESTING = 16
# With each alias counted as what it stands for.
MAX_VALUES = 500_000

_Loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TEXT: Any = yaml.ScalarEvent
_NULLS = {"", "~", "null", "Null", "NULL"}
# A line up to its value. Text pasted from a web page has no-break spaces there.
_LAYOUT = re.compile(r"^[ \xa0-]*+(?:[\w.-]++:[ \xa0]*+)?", re.MULTILINE)
_BAD_STARTS = {"\t": "it is indented with a tab", "`": "remove the Markdown fence"}


def read_record(path: AnyPath, kind: type[Record]) -> Record:
    return checked(kind, read_mapping(path), path)


def read_mapping(path: AnyPath) -> Located:
    try:
        return parse_mapping(read_text(path, MAX_BYTES), path)
    except OSError as error:
        raise Unreadable.because(path, error) from error


def parse_mapping(text: str, source: object) -> Located:
    value = parse_value(text, source)
    if not isinstance(value, Located | None):
        raise BadFile(source, None, NOT_A_MAPPING)
    return value or Located()


def _plainly_spaced(text: str) -> str:
    if "\xa0" not in text:
        return text
    return _LAYOUT.sub(lambda found: found[0].replace("\xa0", " "), text)


def parse_value(text: str, source: object) -> Any:
    text = _plainly_spaced(text)
    value = None
    try:
        events = iter(_Loader(text).get_event, None)
        builder = _Builder(events, source)
        for event in events:
            if isinstance(event, yaml.NodeEvent) and (found := builder.build(event)) is not None:
                if value is not None:
                    raise BadFile(source, _line(event), "a second document starts here")
                value = found
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        near = text.split("\n")[mark.line :][:1] if mark else []
        cause = _BAD_STARTS.get("".join(near)[:1], error.problem)
        raise BadFile(
            source, mark.line + 1 if mark else None, f"it is not YAML: {cause}"
        ) from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise BadFile(source, None, "it holds a control character") from error
    return value


def rewritten(text: str, entry: Section) -> str:
    """Raises BadFile or ValueError if `text` cannot be made to mean `entry` by small edits."""
    from agentctl.core.yaml_edit import edited

    def parse(text: str) -> Any:
        return to_builtins(parse_mapping(text, "the entry"))

    def meaning(text: str) -> dict[str, Any]:
        return checked(type(entry), parse(text), "the entry").given()

    text = _plainly_spaced(text.rstrip("\n") + "\n").lstrip("\n")
    text = edited(text, _as_typed(parse(text), meaning(text), entry.given()), parse)
    if meaning(text) != entry.given():
        raise ValueError("the edit would reach other keys too")
    return text


def _as_typed(typed: Any, before: Any, after: Any) -> Any:
    """`after`, in the spelling of `typed` wherever that means the same. `typed` means `before`."""
    if isinstance(after, dict) and isinstance(typed, dict):
        spelt = {key if key in before or key in after else canonical(key): key for key in typed}
        found = {spelt[key]: typed[spelt[key]] for key in spelt.keys() - before.keys()}
        for key, value in after.items():
            own = spelt.get(key, key)
            found[own] = _as_typed(typed.get(own), before.get(key), value)
        return found
    if isinstance(after, list) and isinstance(typed, list):
        old = {_item_name(meant): (item, meant) for item, meant in zip(typed, before, strict=True)}
        return [_as_typed(*old.get(_item_name(item), (None, None)), item) for item in after]
    return typed if typed is not None and before == after else after


class _Builder:
    def __init__(self, events: Iterator[Any], source: object) -> None:
        self._events = events
        self._source = source
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0

    def build(self, event: Any, depth: int = 0) -> Any:
        before = self._values
        if isinstance(event, yaml.ScalarEvent):
            value: Any = None if event.value in _NULLS and not event.style else event.value
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._bad(event, f"*{event.anchor} has no anchor; put it in quotes")
            value, size = self._anchors[event.anchor]
            self._values += size
        elif depth >= MAX_NESTING:
            raise self._bad(event, f"it is nested more than {MAX_NESTING} deep")
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.build(item, depth + 1) for item in self._items()]
        else:
            value = self._mapping(depth + 1)
        self._values += 1
        if self._values > MAX_VALUES:
            raise self._bad(event, f"it holds more than {MAX_VALUES:,} values")
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - before)
        return value

    def _mapping(self, depth: int) -> Located:
        mapping, own = Located(), set()
        for event in self._events:
            if type(event) is not _TEXT:
                if isinstance(event, yaml.MappingEndEvent):
                    break
                raise self._bad(event, "a key must be plain text")
            key, item = event.value, next(self._events)
            # Nearly every value is like this, and a large ledger has many.
            if type(item) is _TEXT and not item.anchor and item.value not in _NULLS:
                value, self._values = item.value, self._values + 1
            else:
                value = self.build(item, depth)
            if key == "<<":
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, Located):
                        raise self._bad(event, "`<<` needs a mapping")
                    for name in [name for name in base if name not in mapping]:
                        mapping[name], mapping.lines[name] = base[name], base.lines[name]
            elif key in own:
                raise self._bad(event, f"{key!r} is already given on line {mapping.lines[key]}")
            else:
                own.add(key)
                mapping[key], mapping.lines[key] = value, event.start_mark.line + 1
        return mapping

    def _items(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            yield event

    def _bad(self, event: Any, cause: str) -> BadFile:
        return BadFile(self._source, _line(event), cause)


def _item_name(item: Any) -> str:
    return str(item.get("name", item) if isinstance(item, dict) else item)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1

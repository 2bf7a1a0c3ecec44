"""The text values of a YAML mapping, read as the runtimes' YAML 1.2 parsers read them."""

import re
from typing import NamedTuple

MAX_NESTING = 32

_NULLS = ("", "~", "null", "Null", "NULL")
# The unquoted values that YAML 1.2 takes for a boolean or a number. `yes` is not among them.
_NOT_A_STRING = re.compile(
    r"true|True|TRUE|false|False|FALSE|0o[0-7]+|0x[0-9a-fA-F]+|\.(nan|NaN|NAN)"
    r"|[-+]?(\.(inf|Inf|INF)|(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?)"
)
# PyYAML refuses these or breaks the line at them, where the runtimes' readers take them as text.
# They cross the parser as private-use characters.
_AWKWARD = (*range(9), 11, 12, *range(14, 32), *range(127, 160), 0x2028, 0x2029, 0xFFFE, 0xFFFF)
_HIDE = {code: 0x100000 + code for code in _AWKWARD}
_REVEAL = {hidden: code for code, hidden in _HIDE.items()}
# An emoji as JSON writes it, which PyYAML also refuses.
_ESCAPED_PAIR = re.compile(
    r"(?<!\\)\\u([dD][89abAB][\da-fA-F]{2})\\u([dD][c-fC-F][\da-fA-F]{2})", re.ASCII
)


class Scalar(NamedTuple):
    text: str
    is_string: bool


class InvalidYaml(Exception):
    pass


class TooDeep(Exception):
    pass


def read_scalars(source: str, first_line: int = 1) -> dict[tuple[str, ...], Scalar]:
    """The scalars of the two outer mappings.

    They are taken from the parser's events, so that no alias is expanded, no tag builds an object,
    nothing recurses, and `2024` or `yes` stays text.
    """
    import yaml

    source = _ESCAPED_PAIR.sub(_character, source).translate(_HIDE)
    lines = source.split("\n")
    found: dict[tuple[str, ...], Scalar] = {}
    anchors: dict[str | None, Scalar | None] = {}
    # For each open collection: a mapping's keys and values in turn, or None for a sequence.
    opened: list[list[str] | None] = []
    seen: set[tuple[str, ...]] = set()
    try:
        for event in yaml.parse(source, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            if isinstance(event, yaml.CollectionEndEvent):
                opened.pop()
            if not isinstance(event, yaml.NodeEvent):
                continue
            scalar = None
            if isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise InvalidYaml("a value starts with `*` and has no quotes")
                scalar = anchors[event.anchor]
            elif isinstance(event, yaml.ScalarEvent):
                scalar = _scalar(event.value.translate(_REVEAL), plain=event.implicit[0])
                if event.style in ("'", '"') and event.start_mark and event.end_mark:
                    further = lines[event.start_mark.line + 1 : event.end_mark.line + 1]
                    if any(line[:1].strip(" '\"") for line in further):
                        raise InvalidYaml("a quoted value goes on in a line that is not indented")
            anchors[event.anchor] = scalar
            if opened and (nodes := opened[-1]) is not None:
                nodes.append(scalar.text if scalar else "")
                if len(nodes) % 2 == 0 and len(opened) <= 2 and None not in opened:
                    key = tuple(mapping[-2] for mapping in opened if mapping and len(mapping) > 1)
                    if key in seen:
                        raise InvalidYaml("a key appears twice")
                    seen.add(key)
                    if scalar:
                        found[key] = scalar
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append([] if isinstance(event, yaml.MappingStartEvent) else None)
                if len(opened) > MAX_NESTING:
                    raise TooDeep
    except yaml.MarkedYAMLError as error:
        where = f"line {first_line + error.problem_mark.line}: " if error.problem_mark else ""
        raise InvalidYaml(f"{where}{error.problem}") from error
    return found


def _character(pair: re.Match[str]) -> str:
    return bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be")


def _scalar(text: str, *, plain: bool) -> Scalar:
    if plain and text in _NULLS:
        return Scalar("", is_string=False)
    return Scalar(text, is_string=not (plain and _NOT_A_STRING.fullmatch(text)))

"""Markdown files that open with YAML front matter, read as leniently as people write them."""

import re
from collections.abc import Mapping
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

from agentctl.core.errors import Unreadable
from agentctl.core.files import MIB, read_text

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
MAX_FILE_BYTES = 4 * MIB
MAX_FRONT_MATTER_CHARS = 65536
# Of the stamp or mark on a learned skill or memory, in any runtime.
STAMP_SCHEMA = 1
# In the metadata of each skill and note that the loop writes.
LEARNED = {"created_by": "agent", "agentctl_schema": str(STAMP_SCHEMA)}

_OPENING = re.compile(r"\s*---+[ \t]*\n")
_CLOSING = re.compile(r"^---+", re.MULTILINE)
_KEY = re.compile(r"^([\w-]+)[ \t]*:(?!//)", re.MULTILINE)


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


class Document(NamedTuple):
    path: Path
    modified: float
    # Each value as typed, under its key in lower case. Nested keys read `metadata.type`.
    fields: dict[str, str]
    body: str
    # What a strict YAML reader gets: its top-level strings, and the reason if it gets nothing.
    strict: dict[str, str]
    fault: str | None

    def stamp(self, key: str) -> str | None:
        """A field that may be at top level or under `metadata:`."""
        return self.fields.get(key) or self.fields.get(f"metadata.{key}")

    @property
    def created_by(self) -> str | None:
        return "agent" if (self.stamp("created_by") or "").lower() == "agent" else None


def read_document(path: Path) -> Document:
    return parse_document(read_text(path, MAX_FILE_BYTES), path, path.stat().st_mtime)


def parse_document(text: str, path: Path, modified: float = 0) -> Document:
    opening = _OPENING.match(text)
    closing = opening and _CLOSING.search(text, opening.end())
    if not opening or not closing:
        missing = "its front matter has no closing `---`" if opening else "it has no front matter"
        return Document(path, modified, {}, _trimmed(text), {}, missing)

    source = text[opening.end() : closing.start()]
    fields = _entries(source)
    scalars: dict[tuple[str, ...], Scalar] = {}
    fault = None if text.startswith("---") else "its front matter does not start the file"
    if fields and len(source) > MAX_FRONT_MATTER_CHARS:
        raise _too_large(path, f"is longer than {MAX_FRONT_MATTER_CHARS:,} characters")
    try:
        if len(source) <= MAX_FRONT_MATTER_CHARS:
            scalars = read_scalars(source, first_line=opening[0].count("\n") + 1)
    except InvalidYaml as error:
        fault = f"its front matter is not valid YAML ({error})"
    except TooDeep as error:
        raise _too_large(path, f"is nested more than {MAX_NESTING} deep") from error
    values = _values(scalars, fields)
    # Prose between two horizontal rules has no fields, and belongs to the body.
    body = text[closing.end() :] if values or fields or not source.strip() else text
    strict = {key[0]: it.text for key, it in scalars.items() if len(key) == 1 and it.is_string}
    return Document(path, modified, values, _trimmed(body), {} if fault else strict, fault)


def with_front_matter(fields: Mapping[str, str], metadata: Mapping[str, str], body: str) -> str:
    """A file that strict YAML readers take, and those that look for the next `---` too."""
    top = "".join(_line(key, value) for key, value in fields.items())
    nested = "".join(f"  {_line(key, value)}" for key, value in metadata.items() if value)
    return f"---\n{top}metadata:\n{nested}---\n\n{body.strip()}\n"


def with_description(text: str, description: str, opening: str) -> str:
    """Of a file with front matter, whose other fields stay as typed. `opening` starts its body."""
    start = _OPENING.match(text)
    end = start and _CLOSING.search(text, start.end())
    assert start and end
    old = r"""(?m)^["']?description["']?[ \t]*:.*\n(?:(?:[ \t].*)?\n)*"""
    line = _line("description", description)
    front = re.sub(old, lambda _: line, text[: end.start()], count=1)
    return f"{front}---\n\n{opening}{_trimmed(text[end.end() :])}\n"


def made_strict(text: str, values: Mapping[str, str]) -> str:
    """Front matter that only a lenient reader takes, put so that every reader gets the same.

    It also gets `values`, under keys in lower case. A field that is right already stays as typed.
    """
    start = _OPENING.match(text)
    if not start or not (end := _CLOSING.search(text, start.end())):
        return text
    source = text[start.end() : end.start()]
    keys = list(_KEY.finditer(source))
    lines, missing = [source[: keys[0].start()] if keys else source], dict(values)
    for key, stop in zip(keys, [*(it.start() for it in keys[1:]), len(source)], strict=False):
        whole, typed, name = source[key.start() : stop], source[key.end() : stop], key[1].lower()
        try:
            read = read_scalars(whole)
        except InvalidYaml:
            read = None
        if name in values:
            value, found = missing.pop(name, values[name]), (read or {}).get((name,))
            is_right = found and found.is_string and found.text.strip() == value
            whole = whole if is_right else _line(name, value)
        # What is nested has no text to put in quotes.
        elif read is None and typed.partition("\n")[0].strip():
            whole = _line(key[1], _value_alone(typed))
        lines.append(whole)
    lines += (_line(*it) for it in missing.items())
    return text[: start.end()] + "".join(lines) + text[end.start() :]


def _line(key: str, value: str) -> str:
    if re.fullmatch(r"agent|user|feedback|project|reference|[a-z]+(-[a-z0-9]+)+", value):
        return f"{key}: {value}\n"
    text = value.replace("\\", "\\\\").replace('"', '\\"').replace("---", "--\\x2d")
    text = "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)
    return f'{key}: "{text}"\n'


def _trimmed(body: str) -> str:
    """Without blank lines at either end. The first line keeps its indent."""
    blank = len(body) - len(body.lstrip())
    return body[body.rfind("\n", 0, blank) + 1 :].rstrip()


def _entries(source: str) -> dict[str, str]:
    """The text that follows each unindented `key:`, up to the next one."""
    parts = _KEY.split(source)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def _values(scalars: dict[tuple[str, ...], Scalar], entries: dict[str, str]) -> dict[str, str]:
    """YAML's reading of each field. Where it has none, the field is read on its own."""
    values = {".".join(key).lower(): scalar.text for key, scalar in scalars.items()}
    for key, typed in entries.items():
        if key.lower() == "metadata":
            # Text copied from a web page is indented with no-break spaces.
            for inner, text in _entries(dedent(typed.replace("\xa0", " "))).items():
                if (name := f"metadata.{inner.lower()}") not in values:
                    values[name] = _value_alone(text)
        elif key.lower() not in values:
            values[key.lower()] = _value_alone(typed)
        if key.lower() in ("name", "description"):
            values[key.lower()] = _with_hash(values[key.lower()], typed)
    return {key: text.strip() for key, text in values.items() if text.strip()}


def _with_hash(value: str, typed: str) -> str:
    """YAML cuts `see PR #44` at the `#`, but only `# ` with its space is meant as a comment."""
    line = typed.partition("\n")[0].strip()
    cut = line.startswith(value) and re.match(r"[ \t]*#\S", line[len(value) :])
    return line if cut else value


def _value_alone(typed: str) -> str:
    try:
        return read_scalars(f"key: {typed}")[("key",)].text
    except (InvalidYaml, TooDeep, KeyError):
        first, *rest = (line.strip() for line in typed.split("\n"))
    lines = [line for line in rest if line and not line.startswith("#")]
    text = " ".join(lines if first in ("", ">", ">-", "|", "|-") else [first, *lines])
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1] if quoted else text


def _too_large(path: Path, cause: str) -> Unreadable:
    return Unreadable(
        f"cannot read {path}: its front matter {cause}",
        hint="move the bulk of it below the closing `---`",
        code="too_large",
    )

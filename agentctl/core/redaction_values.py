"""What a value looks like, whatever its name: a placeholder, random, or a private key."""

import re
from collections.abc import Iterator
from functools import cache

Span = tuple[int, int, str]

# A PGP key with several subkeys is about 15 KB.
MAX_KEY_CHARS = 1 << 16

_ARMOUR = r"---- ?(BEGIN|END) [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_FULL_LINE = r"(?<![A-Za-z0-9+/])(?=[a-z0-9+/]*+[A-Z])[A-Za-z0-9+/]{40,}+=*+"
_LINE_BREAK = r"(?>(?:[^A-Za-z]|(?<=\\)[nr]|[nr](?=\\)){1,24})"
_LINE_END = r"""(?=\Z|[\r\n\t\\"'…→]|\.\.\.)"""
# Full lines with headers, line numbers or quotes between them, then one short line. It reads the
# same backwards, which is how the lines above an END are found.
_BODY = (
    rf"(?s).{{0,200}}?{_FULL_LINE}(?>(?:.{{1,100}}?{_FULL_LINE}){{0,9999}})"
    rf"(?:{_LINE_BREAK}[A-Za-z0-9+/=]++{_LINE_END})?"
    rf"|{_LINE_BREAK}(?=[a-z0-9+/]*+[A-Z])[A-Za-z0-9+/=]{{10,}}+{_LINE_END}"
)
_ONLY_BASE64 = r"(?>(?:(?:\r?\n *+|\\++[rn])[A-Za-z0-9+/=]*+\.*+){1,999})"

_PLACEHOLDER = r"""(?xs)
    \[redacted:\w+\] | \$\{.* | \$\(.* | \{\{.* | \#\{.* | <%.*
  | <[^<>]*>? | \{[\w.\[\]'"()!:]*\}?
  | \$(?:[A-Z_][A-Z0-9_]*|[a-z_]+|[a-z]+[A-Z][A-Za-z]+|\d|env:\w+)(?:(?:[/:;]|->|\[).*)?
  | %\w+% | (?:%(?:\(\w+\))?[srvq]:?){1,4} | \[[A-Za-z_ ]+\] | [ -/:-@\[-`{-~•…]+
  | (?i: (?:[\w.]{0,12}[_-]){0,3}(?:x{3,}|\*{3,}|\.{3}|…)
       | (?:[\w.]{0,12}[_-]){0,3}your[_ -][a-z_ -]+
       | redacted | placeholder | none | null | nil | undefined | true | false )
"""


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Patterns are compiled on first use: all of them together would slow every command's start."""
    return re.compile(pattern, re.ASCII)


def is_placeholder(value: str) -> bool:
    """Whether it stands in for a secret: a variable, a template field, a mask or our marker."""
    return bool(compiled(_PLACEHOLDER).fullmatch(value))


def looks_random(value: str) -> bool:
    """Whether a machine made it up. Names have a digit or two at the end of a word, at most."""
    start = value[:200]
    if " " in start:
        return False
    if len(compiled(r"\d[A-Za-z]|[A-Za-z]\d").findall(start)) >= 3 or compiled(r"\d{3}").search(
        start
    ):
        return True
    return len(compiled(r"[a-z][A-Z](?![a-z]{2})").findall(start)) >= 3


def private_keys(text: str) -> Iterator[Span]:
    """In PEM, OpenSSH or PGP armour, whole or cut at either end. Bare armour is left alone."""
    marks = list(compiled(_ARMOUR).finditer(text))
    for index, mark in enumerate(marks):
        start = mark.start() - text.endswith("-", 0, mark.start())
        if mark[1] == "END":
            above = marks[index - 1].end() if index else 0
            if length := _body_length(text[above:start][::-1]):
                yield start - length, mark.end(), "private_key"
            continue
        following = marks[index + 1] if index + 1 < len(marks) else None
        below = text[mark.end() : following.start() if following else None]
        length = _body_length(below)
        if following and following[1] == "END" and _is_whole_body(below.rstrip("-"), length):
            yield start, following.end(), "private_key"
        elif length:
            yield start, mark.end() + length, "private_key"


def _body_length(text: str) -> int:
    body = compiled(_BODY).match(text)
    return body.end() if body else 0


def _is_whole_body(text: str, length_from_top: int) -> bool:
    if compiled(_ONLY_BASE64).fullmatch(text):
        return bool(text.strip("\\rn\r\n "))
    return len(text) < MAX_KEY_CHARS and length_from_top > 0 and _body_length(text[::-1]) > 0

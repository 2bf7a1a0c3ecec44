"""What a value looks like, whatever it is the value of."""

import re
from functools import cache

Span = tuple[int, int, str]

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

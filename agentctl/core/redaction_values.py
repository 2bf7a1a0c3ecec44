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
       | (?:[a-z]{1,20}-)?placeholder | string_value
       | redacted | none | null | nil | undefined | true | false )
"""
# Routes, paths, addresses, versions, dates, types and messages, which stand under any name.
_ORDINARY = r"""(?x)
    (?:~|\.\.?|[A-Z]:)?[/\\][\w.:{}<>@*?=&/\\-]* | (?:https?|file|wss?)://[^\s@]*
  | (?:[\w@.-]+/)+[\w.-]+\.[a-z]{1,5} | [\w-]+\.(?:[cm]?[jt]sx?|py|json|ya?ml|txt|pem|html|md)
  | [a-z-]+(?:/[a-z:-]+)+ | urn:.* | latest | workspace:.{1,2}
  | (?:workspace:)?[~^<>=v\ ]{0,3}\d{1,4}(?:\.(?:\d{1,9}|[x*])){1,3}(?:[-+,\ ][\w.<>=|^\ -]*)?
  | 0x[0-9a-fA-F]{1,8} | (?:string|number|boolean)\? | op://.*
  | \d{4}-\d\d-\d\d(?:[T\ ][\d:.+Z-]+)? | \d{1,4}(?:\.\d+)?(?:ms|[smhd]) | .*\\(?:x1b|033)\[.*
"""
_SHORT_WORDS = "id is to of in on by at as or if no up db ui io ip os js ts v x"


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Patterns are compiled on first use: all of them together would slow every command's start."""
    return re.compile(pattern, re.ASCII)


def is_placeholder(value: str) -> bool:
    """Whether it stands in for a secret: a variable, a template field, a mask or our marker."""
    return bool(compiled(_PLACEHOLDER).fullmatch(value))


def is_ordinary(value: str) -> bool:
    """Whether it has the form of something other than a secret."""
    return bool(compiled(_ORDINARY).fullmatch(value[:300])) and not (
        compiled(r"/[A-Za-z0-9+/]{15,}=*").fullmatch(value) and is_gibberish(value)
    )


def folded(text: str) -> str:
    """Not `text.lower()`, which can change the length, nor IGNORECASE, which is far slower."""
    return text.encode("ascii", "replace").lower().decode()


def is_gibberish(value: str) -> bool:
    """Whether it cannot be read as words and numbers. A stricter test than `looks_random`."""
    start = value[:200]
    if " " in start or len(start) < 8:
        return False
    if compiled(r"(?:0x)?(?=.*\d)(?=.*[a-fA-F])[0-9a-fA-F-]{16,}").fullmatch(start):
        return True
    if len(compiled(r"[A-Za-z]\d+(?=[A-Za-z])").findall(start)) >= (2 if len(start) <= 16 else 3):
        return True
    pieces = compiled(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall(start)
    is_sayable = compiled(r"(?!.*(?:[^aeiouy]{5}|q[^u]|[jvx][^aeioupt]))(?=.*[aeiouy]).{3,}").match
    short = _SHORT_WORDS.split()
    odd = [it for it in map(str.lower, pieces) if not (it in short or is_sayable(it))]
    fewest = 2 if compiled(r"\d").search(start) else 3
    return len(odd) >= fewest and 4 * sum(map(len, odd)) >= sum(map(len, pieces))


def looks_random(value: str) -> bool:
    """Whether a machine made it up. Names have a digit or two at the end of a word, at most."""
    start = value[:200]
    if " " in start:
        return False
    if (
        is_gibberish(start)
        or len(compiled(r"\d[A-Za-z]|[A-Za-z]\d").findall(start)) >= 3
        or compiled(r"\d{3}").search(start)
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

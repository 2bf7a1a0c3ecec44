"""Lists of gitignore-style patterns: an ignore file, or the globs of a query."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

from agentctl.core.errors import BadInput, TimedOut

MAX_GLOBS = 1000
MATCH_SECONDS = 1.0

# pathspec does not know the named classes that git and ripgrep accept inside brackets.
_CLASSES = {
    "[:alnum:]": "a-zA-Z0-9",
    "[:alpha:]": "a-zA-Z",
    "[:blank:]": " \t",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:space:]": " \t-\r",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9a-fA-F",
}
_BRACES = r"(?<!\\)\{([^{}]*)\}"


class _Rule(NamedTuple):
    expression: str
    negated: bool
    # Without a slash, a pattern is tried on the name alone, which is much quicker.
    anchored: bool


def _translate(line: str) -> _Rule | None:
    """None for a blank, a comment or a malformed pattern, which git passes over too."""
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    line = line.rstrip(" ") + " " if line.rstrip(" ").endswith("\\") else line.rstrip(" ")
    body = line.removeprefix("!").removesuffix("/")
    if not body.strip("/") or line.startswith("#"):
        return None
    anchored = "/" in body
    if body.rpartition("/")[2] == "**":
        body = body + "/*" if anchored else "*"
    for name, members in _CLASSES.items():
        body = body.replace(name, members)
    # Subjects start with `d/` or `f/`, so one expression tells folders from files.
    kind = "d" if line.endswith("/") else "?"
    try:
        expression, _ = GitIgnoreSpecPattern.pattern_to_regex(f"/{kind}/{body.removeprefix('/')}")
        if expression and "[" in body:
            regex.compile(expression)
    except (ValueError, regex.error):
        return None
    return _Rule(expression, line.startswith("!"), anchored) if expression else None


class Rules:
    """Judges one entry, never what is below it: the walk does not enter an excluded folder.

    pathspec's own matcher lets `!folder` bring back every ignored file in that folder.
    """

    def __init__(self, lines: Iterable[str], source: str) -> None:
        self._source = source
        self._rules = [rule for line in lines if (rule := _translate(line))]
        self._by_name = self._combine(anchored=False)
        self._by_path = self._combine(anchored=True)

    def _combine(self, *, anchored: bool) -> "regex.Pattern[str] | None":
        latest_first = [
            f"{rule.expression}(?P<r{number}>)"
            for number, rule in reversed(list(enumerate(self._rules)))
            if rule.anchored == anchored
        ]
        return regex.compile("|".join(latest_first), regex.DOTALL) if latest_first else None

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """Whether the last pattern that matches is a plain one; None when none matches."""
        kind = "d/" if is_folder else "f/"
        last = max(
            self._last_match(self._by_name, kind + path.rpartition("/")[2]),
            self._last_match(self._by_path, kind + path),
        )
        return None if last < 0 else not self._rules[last].negated

    def _last_match(self, combined: "regex.Pattern[str] | None", subject: str) -> int:
        try:
            match = combined and combined.fullmatch(subject, timeout=MATCH_SECONDS)
        except TimeoutError:
            raise TimedOut(
                f"a pattern in {self._source} takes too long to match",
                hint="write it with fewer `*`",
            ) from None
        return int(match.lastgroup[1:]) if match and match.lastgroup else -1


class Globs:
    """`--glob`: with a plain glob a file must match one, `!` excludes, and the last one wins."""

    def __init__(self, globs: Sequence[str]) -> None:
        lines = [line for glob in globs for line in _as_lines(glob)]
        self._rules = Rules(lines, "--glob")
        self._admits_the_rest = all(line.startswith("!") for line in lines)

    def admit(self, path: str, is_folder: bool) -> bool:
        verdict = self._rules.verdict(path, is_folder)
        return (is_folder or self._admits_the_rest) if verdict is None else verdict


def _as_lines(glob: str) -> list[str]:
    line = re.sub(r"^(!?)\./", r"\1/", glob)
    if line.endswith("/") and not line.startswith("!"):
        # Taken as it stands, `src/` would select a folder and none of its files.
        line = f"{line}**" if "/" in line[:-1] else f"**/{line}**"
    lines: list[str] = []
    pending = ["\\" + line if line.startswith("#") else line]
    while pending:
        line = pending.pop()
        if braces := re.search(_BRACES, line):
            before, after = line[: braces.start()], line[braces.end() :]
            pending += [before + choice + after for choice in braces[1].split(",")]
        elif _translate(line):
            lines.append(line)
        else:
            raise _bad_glob(glob, "it is empty, or has a `[` that is not a valid set")
        if len(lines) + len(pending) > MAX_GLOBS:
            raise _bad_glob(glob, f"its braces stand for more than {MAX_GLOBS} globs")
    return lines


def _bad_glob(glob: str, cause: str) -> BadInput:
    return BadInput(
        f"cannot use {glob!r} for --glob: {cause}",
        hint="use a glob such as '*.py', 'src/**/*.{js,ts}' or '!tests'",
        code="bad_glob",
    )

"""A skill or instructions that a person wrote: what a model may see and edit, and all that stays.

The front matter, agentctl's own block and each line with a secret are put back byte for byte.
"""

import os
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from agentctl.core.errors import BadInput, Unreadable
from agentctl.core.files import not_utf8, read_bytes
from agentctl.core.frontmatter import MAX_FILE_BYTES, parse_document
from agentctl.core.redaction import find_secrets
from agentctl.learn.lessons.form import RUNS_WHEN_LOADED
from agentctl.runtimes.marked_block import around_block
from agentctl.store.journal.changes import version_of

MAX_BODY_CHARS = 64_000

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_ENDING = re.compile(r"\r\n|\r|\n")
_FRONT_MATTER = re.compile(r"(?s)\s*---+[ \t]*[\r\n].*?(?<=[\r\n])---+[^\r\n]*")
_BLANK_LINES = re.compile(r"\s*[\r\n]")
_MARKER = "[redacted:"
# Each with all that it runs, which may take several lines.
_COMMAND = re.compile(rf"(?s)(?={RUNS_WHEN_LOADED.pattern})(?:```!.*?(?:```|\Z)|!`[^`]*)")


class BadEdit(Exception):
    """It is worded for whoever made the edit."""


class _Line(NamedTuple):
    # With its ending. A secret may join several lines into one.
    typed: str
    shown: str


class PersonsFile(NamedTuple):
    """Its parts, which joined are the file."""

    path: Path
    # The BOM, the front matter, and the blank lines after it.
    head: str
    above: str
    block: str
    below: str

    @classmethod
    def read(cls, path: Path) -> "PersonsFile":
        try:
            return cls.of(path, read_bytes(path, MAX_FILE_BYTES))
        except OSError as error:
            raise Unreadable.because(path, error) from error

    @classmethod
    def of(cls, path: Path, content: bytes) -> "PersonsFile":
        try:
            text = content.decode()
        except UnicodeDecodeError as error:
            raise not_utf8(path) from error
        if "\0" in text:
            raise not_utf8(path)
        above, block, below = around_block(text)
        start = int(above.startswith("\ufeff"))
        if (front := _FRONT_MATTER.match(above, start)) and _fields(front[0], path):
            start = front.end()
        start = _past_blank_lines(above, start) if above[start:].strip() else len(above)
        gap = 0 if above[start:] else _past_blank_lines(below, 0)
        return cls(path, above[:start], above[start:], block + below[:gap], below[gap:])

    @property
    def content(self) -> bytes:
        return "".join(self[1:]).encode()

    @property
    def version(self) -> str:
        """Of the person's part alone, since a night may change the block at any time."""
        return version_of("\0".join((self.head, self.above, self.below)).encode())

    @property
    def fields(self) -> dict[str, str]:
        return _fields(self.head.removeprefix("\ufeff"), self.path)

    @property
    def body(self) -> str:
        """Redacted, and with `\\n` between its lines."""
        return "\n".join(it.shown for it in self._parts()[0])

    def check_tunable(self) -> None:
        if "<!-- agentctl:" in self.above + self.below:
            raise BadInput(
                f"cannot tune {self.path}: the markers around its learned block are damaged",
                hint="delete the rest of the block, or put back its `agentctl:begin` and "
                "`:end` lines",
            )
        if (size := len(_ENDING.sub("\n", self.above + self.below))) > MAX_BODY_CHARS:
            raise BadInput(
                f"cannot tune {self.path}: it has {size:,} characters, "
                f"and the limit is {MAX_BODY_CHARS:,}",
                hint="move a part of it to a skill, and tune that",
                code="too_large",
            )

    def with_text_of(self, other: "PersonsFile") -> "PersonsFile":
        """Another version of the person's part, around the present block."""
        is_run_on = self.block.startswith("<") and _is_open(other.head + other.above)
        return other._replace(block=self._newline * 2 * is_run_on + self.block)

    def with_body(self, body: str) -> "PersonsFile":
        """Only the lines that differ from `self.body` are written. Raises BadEdit."""
        if not (body := _trimmed(body)):
            raise BadEdit("nothing is left of the text")
        if "\0" in body:
            raise BadEdit("it must not hold a NUL character")
        if not set(_COMMAND.findall(body)) <= set(_COMMAND.findall(self.body)):
            raise BadEdit("it must not add or change a !`command` or a ```! block, which is run")
        (old, count_above), new = self._parts(), body.split("\n")
        above: list[str] = []
        below: list[str] = []
        matcher = SequenceMatcher(None, [it.shown for it in old], new)
        for how, start, end, new_start, new_end in matcher.get_opcodes():
            if how == "equal":
                for at in range(start, end):
                    (above if at < count_above else below).append(old[at].typed)
            else:
                _check(old[start:end], added := new[new_start:new_end])
                (above if start < count_above or end == count_above else below).extend(added)
        is_last = count_above == len(old)
        edited = self._replace(
            above=self._joined(above, self.above, is_last),
            below=self.below if is_last else self._joined(below, self.below, True),
        )
        if above and _is_open(self.head):
            edited = edited._replace(head=self.head + self._newline)
        again = PersonsFile.of(self.path, edited.with_text_of(edited).content)
        if again.fields != self.fields:
            raise BadEdit("it must not add front matter")
        # A blank line beside the block may have become a part of its gap.
        if again.body.split() != body.split() or "\r" in body:
            raise BadEdit("it must not add a secret, uncover one, or hold a carriage return")
        if len(body) > MAX_BODY_CHARS:
            raise BadEdit(f"it is longer than {MAX_BODY_CHARS:,} characters")
        return again

    @property
    def _newline(self) -> str:
        """That which most lines end with."""
        endings = _ENDING.findall("".join(self[1:]))
        return max(("\n", "\r\n", "\r"), key=endings.count)

    def _parts(self) -> tuple[list[_Line], int]:
        """The lines up to the last that is not blank, and how many are above the block."""
        above, below = list(_lines(self.above)), list(_lines(self.below))
        lines = above + below
        while lines and not lines[-1].shown.strip():
            lines.pop()
        return lines, min(len(above), len(lines))

    def _joined(self, lines: Sequence[str], was: str, is_last: bool) -> str:
        """It ends as it did: with no newline, with one, or with blank lines that were not shown."""
        text = "".join(it if it.endswith(("\r", "\n")) else it + self._newline for it in lines)
        if not (was.strip() and (is_last or not was.endswith(("\r", "\n")))):
            return text + was * is_last
        after = _ENDING.search(was, len(was.rstrip()))
        return text.rstrip("\r\n") + (was[after.start() :] if after and is_last else "")


def place_of(home: Path, path: Path) -> str:
    """The file that a path leads to, as the journal names it: from `~` if it is in the home."""
    real, top = Path(os.path.realpath(path)), os.path.realpath(home)
    return f"~/{real.relative_to(top)}" if real.is_relative_to(top) else str(real)


def _fields(front_matter: str, path: Path) -> dict[str, str]:
    return parse_document(_ENDING.sub("\n", front_matter), path).fields


def _is_open(text: str) -> bool:
    """Whether what came next would run on in its last line."""
    return text[-1:] not in ("", "\ufeff", "\r", "\n")


def _past_blank_lines(text: str, start: int) -> int:
    return blank.end() if (blank := _BLANK_LINES.match(text, start)) else start


def _trimmed(body: str) -> str:
    lines = body.split("\n")
    filled = [at for at, line in enumerate(lines) if line.strip()]
    return "\n".join(lines[filled[0] : filled[-1] + 1]) if filled else ""


def _lines(text: str) -> Iterator[_Line]:
    typed = _LINE.findall(text)
    plain = [it.rstrip("\r\n") for it in typed]
    whole = "\n".join(plain)
    secrets = find_secrets(whole)
    start, first, end = 0, 0, -1
    for number, line in enumerate(plain, 1):
        end += len(line) + 1
        if any(it.start <= end < it.end for it in secrets):
            continue
        shown = whole[start:end]
        for it in reversed([it for it in secrets if start <= it.start < end]):
            shown = shown[: it.start - start] + it.marker + shown[it.end - start :]
        yield _Line("".join(typed[first:number]), shown)
        start, first = end + 1, number


def _check(removed: Sequence[_Line], added: Sequence[str]) -> None:
    before, after = "\n".join(it.shown for it in removed), "\n".join(added)
    if _MARKER in before + after:
        raise BadEdit(f"a line that holds `{_MARKER}...]` must stay as it is")
    if "<!-- agentctl:" in after:
        raise BadEdit("it must not hold agentctl's own markers")

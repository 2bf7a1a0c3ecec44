"""Learned memory as a marked block in an instructions file, for runtimes that keep no notes."""

import re
from collections.abc import Iterator
from pathlib import Path

from agentctl.core.frontmatter import STAMP_SCHEMA
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.versions import NewerSchema, is_newer
from agentctl.runtimes.authoring import (
    Authoring,
    Drafts,
    Memory,
    NoPlace,
    Note,
    newline_of,
    note_of,
)

_BEGIN = "<!-- agentctl:begin v1. Edit an entry and it is yours: agentctl then leaves it alone. -->"
_HEADING = "## Learned in earlier sessions"
_END = "<!-- agentctl:end -->"
_BLOCK = re.compile(rf"(?s)(\r\n\r\n|\n\n)?<!-- agentctl:begin .*?{_END}(\r?\n)?")
_NOTE = re.compile(
    r"^<!-- agentctl:note (?P<name>\S+) (?P<type>\S+) -->\r?\n"
    r"(?:### (?P<description>.*?)\r?\n)?(?P<body>(?s:.*?))(?=^<!-- agentctl:)",
    re.MULTILINE,
)


def notes_in(path: Path, problems: Problems) -> Iterator[Note]:
    with problems.reading(path):
        content = Drafts().read(path).replace("\r\n", "\n")
        schema = _schema_of(content)
        for found in _NOTE.finditer(content):
            about = found["description"] or ""
            memory = Memory(found["name"], found["type"], about, found["body"].strip())
            yield note_of(memory, path, found[0].rstrip() + "\n", schema)


def without_block(text: str) -> str:
    """What a person wrote in the file."""
    before, _, rest = text.partition(_BEGIN)
    return (before + rest.partition(_END)[2]).strip() if _END in rest else text


def around_block(text: str) -> tuple[str, str, str]:
    """What is above the block, the block with the gap that was added for it, and what is below."""
    found = _BLOCK.search(text)
    return (text[: found.start()], found[0], text[found.end() :]) if found else (text, "", "")


class BlockAuthoring(Authoring):
    def notes(self, home: Home, problems: Problems) -> Iterator[Note]:
        return notes_in(self.note_path(home, "", None, problems), problems)

    def note_at(self, path: Path, name: str) -> str | None:
        found = _NOTE.finditer(Drafts().read(path))
        return next((it[0] for it in found if it["name"] == name), None)

    def note_text(self, memory: Memory, path: Path, sessions: tuple[str, ...]) -> str:
        mark = f"<!-- agentctl:note {memory.name} {memory.type} -->"
        return f"{mark}\n### {memory.description}\n{memory.body}\n"

    def put_note(self, drafts: Drafts, path: Path, name: str, text: str | None) -> None:
        content = drafts.read(path)
        if is_newer(schema := _schema_of(content), STAMP_SCHEMA):
            newer = NewerSchema(f"the learned block of {path}", schema, STAMP_SCHEMA)
            raise NoPlace(newer.message, hint=newer.hint)
        newline = newline_of(content)
        gap = newline * 2
        empty_block = f"{_BEGIN}{newline}{_HEADING}{gap}{_END}{newline}"
        if "<!-- agentctl:" not in content:
            content += (gap if content else "") + empty_block
        begin = content.find("<!-- agentctl:begin")
        if content.count(_END) != 1 or not 0 <= begin < content.find(_END):
            raise NoPlace(
                f"cannot write to {path}: the markers around its learned block are damaged",
                hint="delete the rest of the block, or put back its `agentctl:begin` and "
                "`:end` lines",
            )
        spans = [found.span() for found in _NOTE.finditer(content) if found["name"] == name]
        start, end = spans[0] if spans else (content.index(_END),) * 2
        content = (
            content[:start] + (f"{text}\n".replace("\n", newline) if text else "") + content[end:]
        )
        content = content.replace(gap + empty_block, "").replace(empty_block, "")
        drafts.write(path, content or ("" if path.is_symlink() else None))


def _schema_of(content: str) -> str | None:
    found = re.search(r"<!-- agentctl:begin v(\d+)", content)
    return found[1] if found else None

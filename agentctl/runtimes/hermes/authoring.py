"""Where Hermes loads learned skills and memory from. A memory is one entry of its MEMORY.md."""

import re
from collections.abc import Iterator
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.authoring import (
    Authoring,
    Drafts,
    Memory,
    NoPlace,
    Note,
    newline_of,
    note_of,
)
from agentctl.runtimes.hermes import SKILL_DIR_VARIABLE, knowledge, root
from agentctl.runtimes.hermes.config import read_config
from agentctl.runtimes.settings import as_object

DEFAULT_MEMORY_CHARS = 2200
DEFAULT_RETENTION_DAYS = 90

# Hermes refuses to write to a file that is not just its entries, stripped and joined by this.
_SEPARATOR = "\n§\n"
_FILE = "memories/MEMORY.md"
_NOTE = re.compile(r"\[agentctl v(\d+) (\S+) (\S+)\] ?(.*)\n?((?s:.*))")


class HermesAuthoring(Authoring):
    DESCRIPTION_CHARS = 57

    def skills_folder(self, home: Home) -> Path:
        named = home.env.get(SKILL_DIR_VARIABLE)
        return home.expand(named) if named else root(home) / "skills"

    def why_dropped(self, home: Home, skill: Path, problems: Problems) -> str | None:
        return knowledge.why_dropped(home, skill, problems)

    def retention_days(self, home: Home, problems: Problems) -> float | None:
        settings = as_object(read_config(root(home), problems).get("sessions"))
        if not settings.get("auto_prune"):
            return None
        days = settings.get("retention_days")
        return days if isinstance(days, int | float) else DEFAULT_RETENTION_DAYS

    def notes(self, home: Home, problems: Problems) -> Iterator[Note]:
        path = root(home) / _FILE
        with problems.reading(path):
            for entry in _entries(Drafts().read(path)):
                if found := _NOTE.fullmatch(entry):
                    yield note_of(Memory(*found.groups()[1:]), path, entry, found[1])

    def note_at(self, path: Path, name: str) -> str | None:
        found = map(_NOTE.fullmatch, _entries(Drafts().read(path)))
        return next((it[0] for it in found if it and it[2] == name), None)

    def note_path(self, home: Home, name: str, cwd: str | None, problems: Problems) -> Path:
        settings = as_object(read_config(root(home), problems).get("memory"))
        if not settings.get("memory_enabled", True):
            raise NoPlace(
                "Hermes's memory is turned off, by `memory.memory_enabled`",
                hint="turn it on in Hermes's config.yaml, or reject the candidate",
            )
        return root(home) / _FILE

    def note_text(self, memory: Memory, path: Path, sessions: tuple[str, ...]) -> str:
        body = re.sub(r"(?m)^§$", " §", memory.body)
        return f"[agentctl v1 {memory.name} {memory.type}] {memory.description}\n{body}".strip()

    def put_note(self, drafts: Drafts, path: Path, name: str, text: str | None) -> None:
        before = drafts.read(path)
        entries = _entries(before)
        ours = (n for n, it in enumerate(entries) if it.startswith(f"[agentctl v1 {name} "))
        place = next(ours, len(entries))
        entries[place : place + 1] = [text] if text else []
        after = _SEPARATOR.join(entries)
        if len(after) > max(limit := _memory_limit(path.parents[1]), len(before)):
            raise NoPlace(
                f"cannot write to {path}: it would be past Hermes's limit of {limit:,} characters",
                hint="remove an entry, or raise `memory.memory_char_limit` in Hermes's config.yaml",
            )
        after = after.replace("\n", newline_of(before))
        drafts.write(path, after or ("" if path.is_symlink() else None))


def _entries(content: str) -> list[str]:
    return list(filter(None, map(str.strip, content.replace("\r\n", "\n").split(_SEPARATOR))))


def _memory_limit(folder: Path) -> int:
    limit = as_object(read_config(folder, Problems("")).get("memory")).get("memory_char_limit")
    return limit if isinstance(limit, int) else DEFAULT_MEMORY_CHARS

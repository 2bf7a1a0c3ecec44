"""The library's copies as they stand in a home, whatever its record says. Nothing here writes."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from agentctl.core.errors import AgentctlError
from agentctl.core.files import MIB, read_bytes
from agentctl.core.problems import Problems
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.authoring import Note
from agentctl.store.library.copies import MAIN_FILE
from agentctl.store.library.installed import Held, State, digest_of, read_held

MAX_FILE_BYTES = 64 * MIB
# In place of a digest: a link, a folder, or a file that cannot be read.
FOREIGN = "foreign"

# `missing`: it was deleted. `partial`: some of it was, or an apply was cut short.
StateNow = State | Literal["missing", "partial"]


class Copies:
    """Tells a copy from a lesson, whose mark it may bear."""

    def __init__(self, held: Iterable[Held]) -> None:
        self.held = [it for it in held if it.is_copy]
        self._by_file: dict[str, list[Held]] = {}
        for it in self.held:
            self._by_file.setdefault(os.path.realpath(it.path), []).append(it)

    @classmethod
    def of(cls, home: Path, problems: Problems | None = None) -> "Copies":
        """With no `problems` to tell, a record that cannot be read raises."""
        try:
            return cls(read_held(home).copies)
        except AgentctlError as error:
            if problems is None:
                raise
            problems.error(error)
            return cls(())

    def in_file(self, path: Path | str) -> list[Held]:
        return self._by_file.get(os.path.realpath(path), []) if self.held else []

    def at(self, path: Path | str, name: str) -> Held | None:
        return next((it for it in self.in_file(path) if it.name == name), None)

    def has(self, note: Note) -> bool:
        return note.is_copy or bool(self.at(note.path, note.memory.name))


def state_now(held: Held) -> StateNow:
    """For a process of the agent's user."""
    if held.is_copy:
        return state_of(held, digests_now(held))
    if held.state == "no_place":
        return held.state
    if held.kind == "memory" and held.state == "source":
        is_there = bool(_note_digest(held.runtime, Path(held.path), held.lesson or held.name))
    else:
        is_there = os.path.lexists(held.path)
    return held.state if is_there else "missing"


def state_of(held: Held, found: dict[str, str]) -> StateNow:
    if any(it not in (held.files.get(at), held.replaced.get(at)) for at, it in found.items()):
        return "edited"
    return "installed" if found == held.files else "partial" if found else "missing"


def digests_now(held: Held) -> dict[str, str]:
    """Of those of the copy's files that are there. A file that was put beside them is not read."""
    if held.kind == "skill":
        return skill_digests(Path(held.path).parent, {*held.files, *held.replaced})
    digest = _note_digest(held.runtime, Path(held.path), held.name)
    return {MAIN_FILE["memory"]: digest} if digest else {}


def skill_digests(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """No link is followed, from `folder` down."""
    found = {}
    for name in names:
        try:
            if any(os.path.islink(folder / it) for it in Path(name).parents):
                found[name] = FOREIGN
            else:
                found[name] = digest_of(read_bytes(folder / name, MAX_FILE_BYTES, os.O_NOFOLLOW))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, AgentctlError):
            # One version may have a folder where another has a file.
            if os.path.islink(folder / name) or not os.path.isdir(folder / name):
                found[name] = FOREIGN
    return found


def note_digest(text: str) -> str:
    """An editor may change a file's line ends without its user knowing."""
    return digest_of(text.replace("\r\n", "\n").strip().encode(errors="surrogateescape"))


def _note_digest(runtime: str, path: Path, name: str) -> str | None:
    try:
        text = RUNTIMES[runtime].authoring.note_at(path, name)
    except (OSError, AgentctlError):
        return FOREIGN
    return None if text is None else note_digest(text)

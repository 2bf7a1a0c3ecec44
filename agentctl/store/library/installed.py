"""`library.json`: a home's own record of the library's copies.

It says what the last apply did. `runtimes.copies.state_now` says what is on disk.
"""

import os
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from agentctl.core.errors import Unreadable
from agentctl.core.files import MIB, read_bytes
from agentctl.core.versions import NewerSchema, schema_in
from agentctl.store.library import held_path
from agentctl.store.library.copies import Kind, Promoted

SCHEMA = 1
_MAX_BYTES = 64 * MIB

# `edited`: a person has changed the copy.
# `theirs`: left out, since the home has its own of that name.
# `source`: left out, since the home has the lesson that this version came from.
# `no_place`: left out, since the runtime would not load it.
State = Literal["installed", "edited", "theirs", "source", "no_place"]


class Held(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An entry of the library, in one folder of one runtime."""

    name: str
    kind: Kind
    # The one that was put there, or that was left out.
    version: str
    runtime: str
    state: State
    # The runtime's folder.
    root: str
    # Its SKILL.md, or the file that holds the memory. If it was left out, what stands in its place.
    path: str
    # As this home names it. None is everywhere.
    project: str | None = None
    promoted: Promoted | None = None
    # When this version went in, and when the first did. For `source`, when apply first saw that.
    installed_at: str | None = None
    first_at: str | None = None
    # The name of the agent's own lesson, which this or an earlier version came from.
    lesson: str | None = None
    # The digest of each file, by its path in the entry. A memory's is that of its note.
    files: dict[str, str] = field(default_factory=dict)
    # The same for what those replaced. The record is written first, so a kill leaves some of each.
    replaced: dict[str, str] = field(default_factory=dict)

    @property
    def is_copy(self) -> bool:
        """Whether apply has put anything at `path`."""
        return self.state in ("installed", "edited")


class Step(Struct, frozen=True):
    """From then on the home had that version, as a copy or as its source. None is no version."""

    name: str
    version: str | None
    at: str


class Record(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    copies: list[Held]
    # Oldest first. It outlasts a copy, so that a session can be matched with what it ran with.
    timeline: list[Step]


def digest_of(content: bytes) -> str:
    return sha256(content).hexdigest()[:32]


def read_held(home: Path) -> Record:
    """With whole paths. Raises Unreadable or NewerSchema."""
    path = held_path(home)
    try:
        content = read_bytes(path, _MAX_BYTES)
        if (found := schema_in(content)) > SCHEMA:
            raise NewerSchema(path, found, SCHEMA)
        record = msgspec.json.decode(content, type=Record)
    except (FileNotFoundError, NotADirectoryError):
        return Record(copies=[], timeline=[])
    except OSError as error:
        raise Unreadable.because(path, error) from error
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Unreadable(
            f"cannot read {path}: {error}",
            hint="move it away and apply again, which names each copy that is then to be deleted",
        ) from error
    return _with_paths(record, lambda path: str(home / path))


def render_held(home: Path, record: Record) -> bytes:
    """Paths in the home are relative to it, so that a home can be moved."""
    relative = _with_paths(record, lambda path: path.removeprefix(os.path.join(home, "")))
    return msgspec.json.format(msgspec.json.encode(relative)) + b"\n"


def _with_paths(record: Record, change: Callable[[str], str]) -> Record:
    copies = [replace(it, root=change(it.root), path=change(it.path)) for it in record.copies]
    return replace(record, copies=copies)

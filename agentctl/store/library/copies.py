"""One version of a library entry, as it travels from the control host to a home."""

from typing import Literal

from msgspec import Struct

Kind = Literal["skill", "memory"]

# Front matter (`name`, `description`, and for a memory `type`), then the text.
MAIN_FILE: dict[Kind, str] = {"skill": "SKILL.md", "memory": "MEMORY.md"}


class File(Struct, frozen=True, kw_only=True):
    # Relative to the entry's folder, with `/` between its parts.
    path: str
    content: bytes
    is_executable: bool = False


class Promoted(Struct, frozen=True, kw_only=True):
    """The lesson that a version came from. It holds no text of a transcript."""

    agent: str
    runtime: str
    name: str
    sessions: tuple[str, ...] = ()
    # Digests by which another home can tell that it has met the same trouble.
    troubles: tuple[str, ...] = ()
    # The operator's, in place of the lesson's own.
    description: str | None = None


class Copy(Struct, frozen=True, kw_only=True):
    name: str
    kind: Kind
    # The hash of its content.
    version: str
    # A memory has just its main file.
    files: tuple[File, ...]
    # The folder that it is for, where `~/` is each agent's home. None is everywhere.
    project: str | None = None
    promoted: Promoted | None = None

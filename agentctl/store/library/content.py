"""A version's hash, and what any copy must be like before it is stored or installed."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence

import msgspec

from agentctl.core.errors import BadInput
from agentctl.core.files import MIB
from agentctl.store.library.copies import MAIN_FILE, Copy, File

MAX_BYTES = 4 * MIB
MAX_FILES = 500
# Parts of a path: `scripts/run.sh` has two.
MAX_DEPTH = 8
MAX_NAME_CHARS = 64
_MAX_PART_BYTES = 200

# Claude Code names its own memories with underscores.
NAME_PATTERN = r"[a-z0-9]+([-_][a-z0-9]+)*"
VERSION_PATTERN = r"[0-9a-f]{64}"


class BadContent(BadInput):
    code = "bad_content"


def version_of(files: Iterable[File], project: str | None = None) -> str:
    """Stored records hold it, so it must never change."""
    listed = sorted(
        (file.path, file.is_executable, hashlib.sha256(file.content).hexdigest()) for file in files
    )
    return hashlib.sha256(msgspec.json.encode([project, listed])).hexdigest()


def short(version: str) -> str:
    return version[:12]


def is_name(name: str) -> bool:
    # On a disk that ignores letter case, `memory` would be a runtime's index.
    fits = len(name) <= MAX_NAME_CHARS and name != "memory"
    return fits and bool(re.fullmatch(NAME_PATTERN, name))


def check_name(name: str) -> str:
    if not is_name(name):
        raise BadContent(
            f"cannot use {name[:80]!r} as a name in the library",
            hint=f"use lower-case words joined by hyphens, in {MAX_NAME_CHARS} characters, "
            "that say what it is about",
        )
    return name


def check_copy(copy: Copy) -> None:
    """After this, its name and each of its paths can be joined to a folder."""
    check_name(copy.name)
    paths, main = [file.path for file in copy.files], MAIN_FILE[copy.kind]
    check_size(len(paths), sum(len(file.content) for file in copy.files))
    check_paths(paths)
    if main not in paths or (copy.kind == "memory" and len(paths) > 1):
        raise BadContent(
            f"{copy.name!r} is no {copy.kind}: its files do not fit",
            hint="a skill has SKILL.md at its top, and a memory is just MEMORY.md",
        )
    project = copy.project
    if project is not None and not re.fullmatch(r"~|~?/[^\x00-\x1f\x7f]{0,4096}", project):
        raise BadContent(
            f"the project of {copy.name!r}, {project[:80]!r}, is not a folder",
            hint="use a path that starts with `/` or `~/`",
        )
    if version_of(copy.files, project) != copy.version:
        raise BadContent(
            f"the content of {copy.name!r} does not match its hash, {short(copy.version)}",
            hint=f"on the control host, run `sudo agentctl library update {copy.name}`",
            code="corrupt_content",
        )


def check_size(files: int, size: int) -> None:
    if files > MAX_FILES:
        raise _too_large(f"it has more than {MAX_FILES} files")
    if size > MAX_BYTES:
        raise _too_large(f"it is larger than {MAX_BYTES // MIB} MiB")


def check_paths(paths: Sequence[str]) -> None:
    # Each file and folder under the name that a Mac's disk would know it by.
    seen: dict[str, tuple[str, bool]] = {}
    for path in paths:
        parts = check_path(path).split("/")
        for count in range(1, len(parts) + 1):
            place, is_file = "/".join(parts[:count]), count == len(parts)
            key = unicodedata.normalize("NFD", place).casefold()
            if key in seen and (is_file or seen[key] != (place, False)):
                raise BadContent(
                    f"cannot take both {seen[key][0]!r} and {place!r}: "
                    "they are one name on a disk that ignores letter case",
                    hint="rename one of them",
                )
            seen[key] = place, is_file


def check_path(path: str) -> str:
    parts = path.split("/")
    if len(parts) > MAX_DEPTH:
        raise _too_large(f"{path[:200]!r} is more than {MAX_DEPTH} levels deep")
    if any(part in ("", ".", "..") for part in parts):
        cause = "it is not a plain path inside the skill's folder"
    elif not path.isprintable() or "\\" in path:
        cause = "its name has a backslash, or a character that cannot be shown"
    elif any(part.lower() == ".git" for part in parts):
        cause = "git would take it for a repository"
    elif any(len(part.encode()) > _MAX_PART_BYTES for part in parts):
        cause = f"its name is longer than {_MAX_PART_BYTES} bytes"
    else:
        return path
    raise BadContent(f"cannot take {path[:200]!r}: {cause}", hint="rename it, or take it out")


def _too_large(cause: str) -> BadContent:
    return BadContent(
        f"cannot take it into the library: {cause}",
        hint="keep bulky files elsewhere, and have the skill say where",
        code="too_large",
    )

"""Claude Code keeps a project's sessions and memory in a folder named by the project's path."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.authoring import NoPlace
from agentctl.runtimes.checkup import early_record
from agentctl.runtimes.claude import root
from agentctl.runtimes.folders import Walk
from agentctl.runtimes.settings import as_text

_LONGEST_SLUG = 200
_SESSIONS_LOOKED_AT = 5


def folder_for(home: Home, project: Path, problems: Problems) -> Path:
    slug, projects = _slug(str(project)), root(home) / "projects"
    if len(slug) <= _LONGEST_SLUG:
        return projects / slug
    found = [it for it in Walk(problems).enter(projects) if _is_named_for(it, str(project))]
    if len(found) != 1:
        raise NoPlace(
            f"cannot tell which of Claude Code's folders is for {project}: its path is too long",
            hint="set autoMemoryDirectory in that project, or reject the candidate",
        )
    return found[0]


def project_behind(folder: Path) -> str:
    """`a/b` and `a-b` get one name, so its sessions are asked first, and then the disk."""
    for path in sorted(folder.glob("*.jsonl"))[:_SESSIONS_LOOKED_AT]:
        if _is_named_for(folder, cwd := _began_in(path)):
            return cwd
    spelt = re.sub("-(-*)(?=.)", lambda found: "/" + "_" * len(found[1]), folder.name)
    return next(_on_disk(folder.name), spelt)


def moved_to(home: Home, cwd: str, sessions: Sequence[str], problems: Problems) -> str | None:
    """The project that `cwd` has become, or that it was a worktree of, if the sessions tell."""
    folders = Walk(problems).enter(root(home) / "projects")
    for session in sessions:
        copies = [path for it in folders if os.path.isfile(path := it / f"{session}.jsonl")]
        if os.path.isdir(cwd) and any(_is_named_for(it.parent, cwd) for it in copies):
            return None
        copies = [it for it in copies if _began_in(it) == cwd]
        copies.sort(key=lambda it: -last_used(it.parent))
        # To keep a renamed project's history, people move or copy its folder to the new name.
        for slug in (*(it.parent.name for it in copies), *map(_memory_slug_in, copies)):
            if len(found := list(_on_disk(slug))) == 1:
                return found[0]
    return None


def last_used(folder: Path) -> float:
    with suppress(OSError):
        return max((it.stat().st_mtime for it in folder.glob("*.jsonl")), default=0)
    return 0


def _began_in(transcript: Path) -> str:
    return as_text(early_record(str(transcript), b'"cwd"', Problems("")).get("cwd"))


def _memory_slug_in(transcript: Path) -> str:
    """The system prompt names the memory folder, which for a worktree is its main checkout's."""
    record = early_record(str(transcript), b'"type":"prompt_snapshot"', Problems(""))
    found = re.search(r"memory at `[^`]*/projects/([\w-]+)/memory/`", str(record.get("attachment")))
    return found[1] if found else ""


def _slug(path: str) -> str:
    # JavaScript counts a character beyond U+FFFF as two.
    return re.sub("[^A-Za-z0-9]", lambda found: "-" * (1 + (found[0] > "\uffff")), path)


def _is_named_for(folder: Path, path: str) -> bool:
    slug = _slug(path)
    if len(slug) > _LONGEST_SLUG:
        return folder.name.startswith(slug[:_LONGEST_SLUG])
    return folder.name == slug


def _on_disk(slug: str, under: str = "/") -> Iterator[str]:
    """The folders that have this slug."""
    with suppress(OSError):
        for name in sorted(os.listdir(under)):
            path = os.path.join(under, name)
            if f"{slug}-".startswith(f"{_slug(path)}-") and os.path.isdir(path):
                yield from [path] if _slug(path) == slug else _on_disk(slug, path)

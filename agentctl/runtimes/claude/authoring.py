"""Where Claude Code loads learned skills and memory from: a topic file, and a line of its index."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from agentctl.core.errors import Unreadable
from agentctl.core.files import read_text
from agentctl.core.frontmatter import LEARNED, parse_document, with_front_matter
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.projects import project_of
from agentctl.runtimes.authoring import (
    MAX_FILE_BYTES,
    Authoring,
    Drafts,
    Memory,
    NoPlace,
    Note,
    newline_of,
)
from agentctl.runtimes.claude import root
from agentctl.runtimes.claude.knowledge import memory_folders, settings_scopes
from agentctl.runtimes.claude.managed import in_force, managed
from agentctl.runtimes.folders import Walk, real
from agentctl.runtimes.settings import as_text

DEFAULT_RETENTION_DAYS = 30
INDEX_LINES_LOADED = 200
_LONGEST_SLUG = 200


class ClaudeAuthoring(Authoring):
    def skills_folder(self, home: Home) -> Path:
        return root(home) / "skills"

    def retention_days(self, home: Home, problems: Problems) -> float | None:
        given = in_force(home, "cleanupPeriodDays", problems)
        days = given[-1].value if given else None
        return days if isinstance(days, int | float) else DEFAULT_RETENTION_DAYS

    def managed_retention(self, problems: Problems) -> Path | None:
        return next((it.path for it in reversed(managed("cleanupPeriodDays", problems))), None)

    def notes(self, home: Home, problems: Problems) -> Iterator[Note]:
        walk = Walk(problems)
        for folder in memory_folders(home, problems):
            for path in (path for path in walk.enter(folder) if path.suffix == ".md"):
                # What cannot be read is none of ours, and `mem` reports it.
                with suppress(OSError, Unreadable):
                    document = parse_document(text := read_text(path, MAX_FILE_BYTES), path)
                    if document.created_by:
                        kind, about = (
                            document.stamp("type") or "",
                            document.stamp("description") or "",
                        )
                        memory = Memory(path.stem, kind, about, document.body)
                        yield Note(memory, path, text, document.stamp("agentctl_schema"))

    def note_path(self, home: Home, name: str, cwd: str | None, problems: Problems) -> Path:
        place = Path(cwd) if cwd else home.workspace
        for scope in reversed(settings_scopes(replace(home, workspace=place), problems)):
            # A repository's own settings could point anywhere, so only a folder in the home counts.
            moved = as_text(scope.get("autoMemoryDirectory"))
            if moved.startswith(("/", "~/")):
                if not real(home.expand(moved)).is_relative_to(real(home.path)):
                    raise NoPlace(
                        f"autoMemoryDirectory is {moved}, outside the home",
                        hint="move it into the home, or reject the candidate",
                    )
                return home.expand(moved) / f"{name}.md"
        return _project_folder(home, project_of(place), problems) / "memory" / f"{name}.md"

    def note_text(self, memory: Memory, cwd: str | None, sessions: tuple[str, ...]) -> str:
        # Old versions read `type` at the top, and new ones under `metadata`.
        fields = {"name": memory.name, "description": memory.description, "type": memory.type}
        metadata = {"type": memory.type, **LEARNED, "sessions": " ".join(sessions)}
        return with_front_matter(fields, metadata, memory.body)

    def put_note(self, drafts: Drafts, path: Path, name: str, text: str | None) -> None:
        def line_for(note: str) -> str:
            return (
                f"- [{name}]({path.name}) — {parse_document(note, path).fields.get('description')}"
            )

        index_path = path.with_name("MEMORY.md")
        index, old = drafts.read(index_path), drafts.read(path)
        newline = newline_of(index)
        new_line = line_for(text) + newline if text else ""
        # A line that a person has reworded is theirs, and stays.
        if old and (ours := re.search(rf"(?m)^{re.escape(line_for(old))}(\r?\n|\Z)", index)):
            index = index[: ours.start()] + new_line + index[ours.end() :]
        elif text and f"]({path.name})" not in index:
            index += (newline if index and not index.endswith("\n") else "") + new_line
            if index.count("\n") > INDEX_LINES_LOADED:
                raise NoPlace(
                    f"{index_path} has {INDEX_LINES_LOADED} lines, and Claude Code loads no more",
                    hint="shorten it",
                )
        drafts.write(path, text)
        drafts.write(index_path, index or ("" if index_path.is_symlink() else None))


def _project_folder(home: Home, project: Path, problems: Problems) -> Path:
    # JavaScript counts a character beyond U+FFFF as two.
    slug = re.sub("[^A-Za-z0-9]", lambda found: "-" * (1 + (found[0] > "\uffff")), str(project))
    projects = root(home) / "projects"
    if len(slug) <= _LONGEST_SLUG:
        return projects / slug
    found = [
        it for it in Walk(problems).enter(projects) if it.name.startswith(slug[:_LONGEST_SLUG])
    ]
    if len(found) != 1:
        raise NoPlace(
            f"cannot tell which of Claude Code's folders is for {project}: its path is too long",
            hint="set autoMemoryDirectory in that project, or reject the candidate",
        )
    return found[0]

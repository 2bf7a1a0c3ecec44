"""Where Claude Code loads learned skills and memory from.

A project's memory is a topic file and a line of its index. One for every project is a user's rule.
"""

import os
import re
from collections.abc import Iterator, Sequence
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
    COPY_MARK,
    MAX_FILE_BYTES,
    Authoring,
    Drafts,
    Memory,
    NoPlace,
    Note,
    newline_of,
    note_of,
)
from agentctl.runtimes.claude import projects, root
from agentctl.runtimes.claude.knowledge import (
    LEARNED_RULES,
    TURNED_OFF,
    is_learned_rule,
    memory_folders,
    merged,
    settings_scopes,
)
from agentctl.runtimes.claude.managed import in_force, managed, managed_files
from agentctl.runtimes.folders import Walk, real
from agentctl.runtimes.settings import Settings, as_object, as_text

DEFAULT_RETENTION_DAYS = 30
INDEX_LINES_LOADED = 200
INDEX_BYTES_LOADED = 25_000

_LIBRARY = "library"
_YES, _NO = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
_CODE_SPAN = re.compile(r"(?<![`\\])`[^`\n]+`(?!`)")
# In a rule, Claude Code puts the file's text in place of `@path`.
_IMPORT = re.compile(r"(?<![^\W_])@(?:[/~]|\S*\.\.)\S*")


class ClaudeAuthoring(Authoring):
    def skills_folder(self, home: Home) -> Path:
        return root(home) / "skills"

    def why_dropped(self, home: Home, skill: Path, problems: Problems) -> str | None:
        overrides = merged(_scopes(home, None, problems), "skillOverrides")
        return TURNED_OFF if overrides.get(skill.parent.name) == "off" else None

    def retention_days(self, home: Home, problems: Problems) -> float | None:
        given = in_force(home, "cleanupPeriodDays", problems)
        days = given[-1].value if given else None
        return days if isinstance(days, int | float) else DEFAULT_RETENTION_DAYS

    def managed_retention(self, problems: Problems) -> Path | None:
        return next((it.path for it in reversed(managed("cleanupPeriodDays", problems))), None)

    def notes(self, home: Home, problems: Problems) -> Iterator[Note]:
        walk = Walk(problems)
        folders = dict.fromkeys((*memory_folders(home, problems), root(home) / LEARNED_RULES))
        found = [notes for it in folders if (notes := list(_notes_in(it, walk)))]
        for notes in sorted(found, key=_how_much_in_use):
            yield from notes

    def note_apart(self, path: Path, project: str, problems: Problems) -> Note | None:
        # In such a folder, it is of an account that is no longer read.
        if path.match("projects/*/memory/*"):
            return None
        found = (it for it in _notes_in(path.parent, Walk(problems)) if it.path == path)
        return next((it._replace(project=project) for it in found), None)

    def note_at(self, path: Path, name: str) -> str | None:
        # A note is a whole file, so a link in its place leads to somebody else's.
        if path.is_symlink():
            return ""
        return read_text(path, MAX_FILE_BYTES) if path.exists() else None

    def note_path(self, home: Home, name: str, cwd: str | None, problems: Problems) -> Path:
        scopes = _scopes(home, cwd, problems)
        # A rule loads all the same, so a person may still put one there.
        if (switch := _memory_switch(home, scopes)) and (cwd or not problems.is_curating):
            raise NoPlace(
                f"Claude Code's memory is turned off, by {switch}",
                hint="turn it on, adopt it with `--scope everywhere`, or reject the candidate",
            )
        if not cwd:
            if _variable(home, scopes, "CLAUDE_CODE_DISABLE_CLAUDE_MDS") in _YES:
                raise NoPlace(
                    "Claude Code loads no rules while CLAUDE_CODE_DISABLE_CLAUDE_MDS is set",
                    hint="unset it, or reject the candidate",
                )
            return root(home) / LEARNED_RULES / f"{name}.md"
        if not (moved := _moved_memory(home, scopes)):
            return projects.folder_for(home, project_of(cwd), problems) / "memory" / f"{name}.md"
        # A repository's own settings could point anywhere, so only a folder in the home counts.
        if not real(moved).is_relative_to(real(home.path)):
            raise NoPlace(
                f"autoMemoryDirectory is {moved}, outside the home",
                hint="move it into the home, or reject the candidate",
            )
        return moved / f"{name}.md"

    def is_loaded_everywhere(self, home: Home, path: Path, problems: Problems) -> bool:
        for_all = _moved_memory(home, _scopes(home, None, problems))
        return is_learned_rule(path) or path.parent == for_all

    def folder_now(
        self, home: Home, cwd: str | None, sessions: Sequence[str], problems: Problems
    ) -> str | None:
        if not cwd:
            return str(home.workspace)
        return projects.moved_to(home, cwd, sessions, problems) or cwd

    def note_text(self, memory: Memory, path: Path, sessions: tuple[str, ...]) -> str:
        # Old versions read `type` at the top, and new ones under `metadata`.
        kind = memory.type.removeprefix(COPY_MARK)
        fields = {"name": memory.name, "description": memory.description, "type": kind}
        metadata = {"type": kind, **LEARNED, "sessions": " ".join(sessions)}
        if kind != memory.type:
            metadata["created_by"] = _LIBRARY
        if not is_learned_rule(path):
            return with_front_matter(fields, metadata, memory.body)
        # The model is not shown a rule's front matter.
        shown = "\n\n".join(dict.fromkeys((memory.description, memory.body)))
        if found := _IMPORT.search(_CODE_SPAN.sub(" ", shown)):
            raise NoPlace(
                f"Claude Code would load the file {found[0][:80]!r} into every session",
                hint="adopt it with `--scope project`, or reject the candidate",
            )
        return with_front_matter(fields, metadata, shown)

    def put_note(self, drafts: Drafts, path: Path, name: str, text: str | None) -> None:
        def line_for(note: str) -> str:
            return (
                f"- [{name}]({path.name}) — {parse_document(note, path).fields.get('description')}"
            )

        if is_learned_rule(path):
            drafts.write(path, text)
            return
        index_path = path.with_name("MEMORY.md")
        index, old = drafts.read(index_path), drafts.read(path)
        newline = newline_of(index)
        new_line = line_for(text) + newline if text else ""
        # A line that a person has reworded is theirs, and stays.
        if old and (ours := re.search(rf"(?m)^{re.escape(line_for(old))}(\r?\n|\Z)", index)):
            index = index[: ours.start()] + new_line + index[ours.end() :]
        elif text and f"]({path.name})" not in index:
            index += (newline if index and not index.endswith("\n") else "") + new_line
        if text:
            _check_loaded(index_path, index, f"]({path.name})")
        drafts.write(path, text)
        drafts.write(index_path, index or ("" if index_path.is_symlink() else None))


def _notes_in(folder: Path, walk: Walk) -> Iterator[Note]:
    project = None
    for path in (path for path in walk.enter(folder) if path.suffix == ".md"):
        # What cannot be read is none of ours, and `mem` reports it.
        with suppress(OSError, Unreadable):
            document = parse_document(text := read_text(path, MAX_FILE_BYTES), path)
            mark = COPY_MARK if document.stamp("created_by") == _LIBRARY else ""
            if not (document.created_by or mark):
                continue
            about, body = document.stamp("description") or "", document.body
            if is_learned_rule(path):
                body = body.removeprefix(f"{about}\n\n")
            elif folder.match("projects/*/memory"):
                project = project or projects.project_behind(folder.parent)
            memory = Memory(path.stem, mark + (document.stamp("type") or ""), about, body)
            yield note_of(memory, path, text, document.stamp("agentctl_schema"), project)


def _how_much_in_use(notes: list[Note]) -> tuple[bool, float]:
    project = notes[0].project
    return not project or os.path.isdir(project), projects.last_used(notes[0].path.parents[1])


def _check_loaded(path: Path, index: str, link: str) -> None:
    upto = index[: (index + "\n").index("\n", index.index(link))]
    if upto.count("\n") >= INDEX_LINES_LOADED:
        most = f"{INDEX_LINES_LOADED} lines"
    elif len(upto.encode(errors="surrogateescape")) >= INDEX_BYTES_LOADED:
        most = f"{INDEX_BYTES_LOADED:,} bytes"
    else:
        return
    raise NoPlace(
        f"its line would lie past the {most} that Claude Code loads of {path}", hint="shorten it"
    )


def _scopes(home: Home, cwd: str | None, problems: Problems) -> list[Settings]:
    """The settings of a session in `cwd`, or with None those of all. The later ones win."""
    scopes = settings_scopes(replace(home, workspace=Path(cwd or home.path)), problems)
    return [*(scopes if cwd else scopes[:1]), *managed_files(problems).values()]


def _moved_memory(home: Home, scopes: list[Settings]) -> Path | None:
    named = (as_text(it.get("autoMemoryDirectory")) for it in reversed(scopes))
    return next((home.expand(it) for it in named if it.startswith(("/", "~/"))), None)


def _variable(home: Home, scopes: list[Settings], name: str) -> str:
    given = [home.env, *(as_object(it.get("env")) for it in scopes)]
    return next((str(it[name]).strip().lower() for it in reversed(given) if name in it), "")


def _memory_switch(home: Home, scopes: list[Settings]) -> str | None:
    """What turns memory off, if anything does."""
    variable, key = "CLAUDE_CODE_DISABLE_AUTO_MEMORY", "autoMemoryEnabled"
    if (value := _variable(home, scopes, variable)) in (*_YES, *_NO):
        return variable if value in _YES else None
    return key if next((it[key] for it in reversed(scopes) if key in it), True) is False else None

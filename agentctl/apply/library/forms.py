"""The place and the text that a copy has in one runtime's folder. Nothing here writes."""

import os
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.frontmatter import Document, parse_document, with_description
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.projects import NOWHERE_ELSE, project_of, split_opening, with_opening
from agentctl.runtimes.authoring import COPY_MARK, Memory, NoPlace
from agentctl.runtimes.copies import note_digest
from agentctl.runtimes.folders import real
from agentctl.runtimes.table import Runtime
from agentctl.store.library.copies import MAIN_FILE, Copy, File
from agentctl.store.library.installed import digest_of

_HINT = "correct that"


class Folder(NamedTuple):
    """One of a runtime's folders, and the home as a session there sees it."""

    runtime: Runtime
    home: Home

    @property
    def root(self) -> Path:
        return self.runtime.root(self.home)


class Form(NamedTuple):
    path: Path
    project: str | None
    # A memory's one file is its note.
    files: dict[str, File]
    digests: dict[str, str]


def form_of(copy: Copy, folder: Folder, problems: Problems) -> Form:
    """Raises NoPlace."""
    project = str(project_of(folder.home.expand(copy.project))) if copy.project else None
    if project and (not project.isprintable() or {"`", "<"} & set(project)):
        raise NoPlace(f"a copy cannot name the project {project!r}", hint=_HINT)
    return (_skill if copy.kind == "skill" else _memory)(copy, folder, project, problems)


def main_document(copy: Copy) -> Document:
    return parse_document(_main_text(copy), Path(copy.name, MAIN_FILE[copy.kind]))


def _main_text(copy: Copy) -> str:
    main = next(it for it in copy.files if it.path == MAIN_FILE[copy.kind])
    return main.content.decode(errors="replace")


def _skill(copy: Copy, folder: Folder, project: str | None, problems: Problems) -> Form:
    authoring, main = folder.runtime.authoring, MAIN_FILE["skill"]
    skills = authoring.skills_folder(folder.home)
    path = skills / copy.name / main
    _check_in_place(skills, folder)
    if cause := authoring.why_dropped(folder.home, path, problems):
        raise NoPlace(f"{folder.runtime.name} would not load {path}: {cause}", hint=_HINT)
    files = {it.path: it for it in copy.files}
    if project:
        document = main_document(copy)
        _, about = split_opening(document.fields.get("description", ""))
        about = authoring.described_for(project, about)
        text = with_description(_main_text(copy), about, with_opening(project, NOWHERE_ELSE))
        files[main] = replace(files[main], content=text.encode())
    return Form(path, project, files, {at: digest_of(it.content) for at, it in files.items()})


def _memory(copy: Copy, folder: Folder, project: str | None, problems: Problems) -> Form:
    authoring, document, main = folder.runtime.authoring, main_document(copy), MAIN_FILE["memory"]
    path = authoring.note_path(folder.home, copy.name, project, problems)
    # A link in place of a file of its own is a person's memory, and is named as such.
    _check_in_place(path.parent if path.stem == copy.name else path, folder)
    _, about = split_opening(" ".join(document.fields.get("description", "").split()))
    if authoring.is_loaded_everywhere(folder.home, path, problems):
        about = with_opening(project, about)
    kind = COPY_MARK + (document.stamp("type") or "reference").lower()
    text = authoring.note_text(Memory(copy.name, kind, about, document.body), path, ())
    note = File(path=main, content=text.encode(errors="surrogateescape"))
    return Form(path, project, {main: note}, {main: note_digest(text)})


def _check_in_place(path: Path, folder: Folder) -> None:
    """Beyond the home and the runtime's folder may lie a repository, or what others load."""
    target = real(path)
    is_inside = any(target.is_relative_to(real(it)) for it in (folder.home.path, folder.root))
    if not is_inside and str(target) != os.path.abspath(path):
        raise NoPlace(f"{path} leads by a link to {target}, outside the home", hint=_HINT)

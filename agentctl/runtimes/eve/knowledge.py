"""An Eve project's own Markdown, and the owner's lessons. What its code defines is not seen."""

import re
from collections.abc import Iterator
from pathlib import Path

from agentctl.core.files import list_folder
from agentctl.core.frontmatter import Document
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.eve import root
from agentctl.runtimes.eve.owner import lessons_folder
from agentctl.runtimes.folders import Walk
from agentctl.runtimes.knowledge import MemoryFile, Skill, SkillLoader

# Eve fails the turn for a dynamic skill with any other.
_NAME = re.compile(r"[a-zA-Z][\w-]{0,63}", re.ASCII)
# And for one with such a file.
_WINDOWS_PATH = re.compile(r"\\|^[a-zA-Z]:")


def skills(home: Home, problems: Problems) -> Iterator[Skill]:
    """A skill is known by its folder or file. The project's come first, or ours would hide them."""
    loader, own = SkillLoader("eve", problems), root(home) / "agent/skills"
    files = [own / it.name for it in list_folder(own, problems)]
    flat = (it for it in files if it.suffix == ".md")
    named = [(it.path.stem, it) for it in map(loader.read, flat) if it]
    named += [(it.path.parent.name, it) for it in loader.under(own, 1)]
    yield from (_skill(name, it) for name, it in named if loader.claim(name, it.path))
    for module in (it for it in files if it.suffix in (".ts", ".mts", ".js", ".mjs")):
        loader.claim(module.stem, module)
    for document in loader.under(lessons_folder(home) / "skills", 1):
        if not _NAME.fullmatch(name := (top := document.path.parent).name):
            loader.drop(document.path, "its name must be a letter, then letters, digits, - or _")
        elif not document.fields.get("description", "").strip():
            loader.drop(document.path, "its front matter has no `description:`")
        elif any(_is_refused(it, top) for it in Walk(problems).files(top)):
            loader.drop(document.path, "a file's name has a backslash, or starts like `C:`")
        elif loader.claim(name, document.path):
            yield _skill(name, document)


def memory(home: Home, problems: Problems) -> Iterator[MemoryFile]:
    agent = root(home) / "agent"
    more = [it for it in Walk(problems).files(agent / "instructions") if it.suffix == ".md"]
    for path in (agent / "instructions.md", *more, lessons_folder(home) / "MEMORY.md"):
        yield MemoryFile(path, "instructions")


def _is_refused(file: Path, skill: Path) -> bool:
    return bool(_WINDOWS_PATH.search(str(file.relative_to(skill))))


def _skill(name: str, document: Document) -> Skill:
    return Skill(name, document, listing=f"- {name}: {document.fields.get('description', '')}\n")

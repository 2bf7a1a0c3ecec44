"""Cursor's skills and rules. The user's own rules and memories are in no plain file."""

from collections.abc import Iterator

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.cursor import root
from agentctl.runtimes.folders import Walk, project_folders
from agentctl.runtimes.knowledge import MemoryFile, Skill, plain_skills


def skills(home: Home, problems: Problems) -> Iterator[Skill]:
    folders = [*(folder / ".cursor" for folder in project_folders(home)), root(home)]
    return plain_skills("cursor", [folder / "skills" for folder in folders], problems)


def memory(home: Home, problems: Problems) -> Iterator[MemoryFile]:
    walk = Walk(problems)
    for folder in project_folders(home):
        rules = [it for it in walk.files(folder / ".cursor/rules") if it.suffix in (".mdc", ".md")]
        for path in (folder / "AGENTS.md", folder / ".cursorrules", *rules):
            yield MemoryFile(path, "instructions")

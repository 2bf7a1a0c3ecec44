"""Copilot's skills and instructions."""

from collections.abc import Iterator

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.copilot import root
from agentctl.runtimes.folders import Walk, project_folders
from agentctl.runtimes.knowledge import MemoryFile, Skill, plain_skills


def skills(home: Home, problems: Problems) -> Iterator[Skill]:
    folders = [*(folder / ".github" for folder in project_folders(home)), root(home)]
    return plain_skills("copilot", [folder / "skills" for folder in folders], problems)


def memory(home: Home, problems: Problems) -> Iterator[MemoryFile]:
    walk, projects = Walk(problems), project_folders(home)
    paths = [folder / "AGENTS.md" for folder in projects]
    for folder in (root(home), *(folder / ".github" for folder in projects)):
        paths.append(folder / "copilot-instructions.md")
        paths += (path for path in walk.files(folder / "instructions") if path.suffix == ".md")
    return (MemoryFile(path, "instructions") for path in paths)

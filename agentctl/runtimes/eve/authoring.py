"""Where the modules that `apply` adds to an Eve project find learned skills and memory."""

from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.eve.owner import lessons_folder
from agentctl.runtimes.marked_block import BlockAuthoring


class EveAuthoring(BlockAuthoring):
    def skills_folder(self, home: Home) -> Path:
        return lessons_folder(home) / "skills"

    def note_path(self, home: Home, name: str, cwd: str | None, problems: Problems) -> Path:
        return lessons_folder(home) / "MEMORY.md"

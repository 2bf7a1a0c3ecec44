"""Where pi loads learned skills and memory from."""

import os
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.marked_block import BlockAuthoring
from agentctl.runtimes.pi import knowledge, root
from agentctl.runtimes.pi.memory import CONTEXT_NAMES


class PiAuthoring(BlockAuthoring):
    def skills_folder(self, home: Home) -> Path:
        return root(home) / "skills"

    def why_dropped(self, home: Home, skill: Path, problems: Problems) -> str | None:
        return knowledge.why_dropped(home, skill, problems)

    def note_path(self, home: Home, name: str, cwd: str | None, problems: Problems) -> Path:
        """pi loads only the first of these files, so a new AGENTS.md would hide a CLAUDE.md."""
        paths = (root(home) / each for each in CONTEXT_NAMES)
        return next(filter(os.path.isfile, paths), root(home) / "AGENTS.md")

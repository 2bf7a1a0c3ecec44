"""Where Codex loads learned skills and memory from."""

from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.codex import root
from agentctl.runtimes.codex.knowledge import user_instructions, why_dropped
from agentctl.runtimes.marked_block import BlockAuthoring


class CodexAuthoring(BlockAuthoring):
    def skills_folder(self, home: Home) -> Path:
        """Not `~/.agents/skills`, which other runtimes load too."""
        return root(home) / "skills"

    def why_dropped(self, home: Home, skill: Path, problems: Problems) -> str | None:
        return why_dropped(home, skill, problems)

    def note_path(self, home: Home, name: str, cwd: str | None, problems: Problems) -> Path:
        """Not in `memories`, which is off by default, and which Codex rewrites."""
        return user_instructions(home, problems)

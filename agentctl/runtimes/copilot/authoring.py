"""Where Copilot loads learned skills and memory from."""

from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.copilot import root
from agentctl.runtimes.copilot.config import user_settings
from agentctl.runtimes.copilot.knowledge import DISABLED, INSTRUCTIONS
from agentctl.runtimes.marked_block import BlockAuthoring
from agentctl.runtimes.settings import as_texts


class CopilotAuthoring(BlockAuthoring):
    def skills_folder(self, home: Home) -> Path:
        """Not `~/.agents/skills`, which other runtimes load too."""
        return root(home) / "skills"

    def why_dropped(self, home: Home, skill: Path, problems: Problems) -> str | None:
        disabled = as_texts(user_settings(home, problems).get("disabledSkills"))
        return DISABLED if skill.parent.name in disabled else None

    def note_path(self, home: Home, name: str, cwd: str | None, problems: Problems) -> Path:
        return root(home) / INSTRUCTIONS

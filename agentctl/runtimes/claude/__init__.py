"""Claude Code."""

from pathlib import Path

from agentctl.core.home import Home

DEFAULT_SKILL_MODEL = "claude-haiku-4-5"


def root(home: Home) -> Path:
    return home.runtime_home or home.moved("CLAUDE_CONFIG_DIR", ".claude")

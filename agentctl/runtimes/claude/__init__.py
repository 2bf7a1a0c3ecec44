"""Claude Code."""

from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.core.home import Home
from agentctl.runtimes.protocol import Runtime

if TYPE_CHECKING:
    from agentctl.runtimes.claude import authoring, calls, knowledge, moments, sessions, setup
    from agentctl.runtimes.moments import Moments
    from agentctl.runtimes.protocol import Parts

    _: Parts = (sessions, knowledge, setup, calls, authoring)
    _moments: Moments = moments


def root(home: Home) -> Path:
    return home.runtime_home or home.moved("CLAUDE_CONFIG_DIR", ".claude")


class Claude(Runtime):
    name = "claude"
    history_pattern = r"\.claude/projects"
    has_moments = True
    default_skill_model = "claude-haiku-4-5"
    has_checkup = True
    retention_setting = "cleanupPeriodDays"
    root = staticmethod(root)

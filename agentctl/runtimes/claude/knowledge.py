"""Claude Code's skills and memory."""

from agentctl.runtimes.claude.memory import memory
from agentctl.runtimes.claude.skills import skills

__all__ = ["memory", "skills"]

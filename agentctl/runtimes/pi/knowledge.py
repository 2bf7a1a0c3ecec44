"""pi's skills and memory."""

from agentctl.runtimes.pi.memory import memory
from agentctl.runtimes.pi.skills import skills

__all__ = ["memory", "skills"]

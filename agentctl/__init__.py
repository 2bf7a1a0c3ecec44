"""The control plane for a fleet of AI coding agents.

`query`, `Document` and `AgentctlError` are the whole public interface. Every module is private.
"""

# Nothing is imported until it is asked for, not even `typing`: every command pays for this file.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentctl.client import AgentctlError, Document, query

__all__ = ["AgentctlError", "Document", "query"]

_NOT_ON_WINDOWS = "agentctl does not run on native Windows: install it, and your agent, in WSL."


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'agentctl' has no attribute {name!r}")
    import sys

    if sys.platform == "win32":
        raise ImportError(_NOT_ON_WINDOWS)
    from agentctl import client

    return getattr(client, name)

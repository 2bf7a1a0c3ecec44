"""The control plane for a fleet of AI coding agents.

`query`, `Document` and `AgentctlError` are the whole public interface. Every module is private.
"""

# Nothing is imported until it is asked for, not even `typing`: every command pays for this file.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentctl.client import AgentctlError, Document, query

__all__ = ["AgentctlError", "Document", "query"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'agentctl' has no attribute {name!r}")
    from agentctl import client

    return getattr(client, name)

"""Our entry in a runtime's table of MCP servers."""

from agentctl.runtimes.settings import Settings, as_object, as_texts, with_entry
from agentctl.runtimes.setup import Hook, UnexpectedShape

SERVER_NAME = "agentctl"
# What follows the interpreter. `apply` knows its own entry by these.
SERVER_ARGUMENTS = ("-I", "-m", "agentctl", "mcp", "--runtime")
INSTALL_THE_SDK = "install agentctl with its extra: `uv tool install '.[mcp]'`"


def usual_entry(server: Hook | None) -> Settings | None:
    if server is None:
        return None
    return {"command": server.words[0], "args": list(server.words[1:]), "env": dict(server.env)}


def with_our_entry(
    settings: Settings, table: str, entry: Settings | None, **at_first: str
) -> Settings:
    """None takes it out. Keys that a user has added to it, such as `enabled`, stay."""
    servers = settings.get(table) or {}
    old = as_object(as_object(servers).get(SERVER_NAME))
    words = [*as_texts(old.get("command")), *as_texts(old.get("args"))]
    is_ours = tuple(words[1:-1]) == SERVER_ARGUMENTS
    if not (entry or is_ours):
        return dict(settings)
    if not isinstance(servers, dict):
        raise UnexpectedShape(f"`{table}` is not a table of servers")
    if SERVER_NAME in servers and not is_ours:
        raise UnexpectedShape(f"`{table}` has a server `{SERVER_NAME}` that apply did not add")
    new = {**at_first, **old} if entry else {}
    for key, value in (entry or {}).items():
        new = with_entry(new, key, value)
    return with_entry(settings, table, with_entry(servers, SERVER_NAME, new))

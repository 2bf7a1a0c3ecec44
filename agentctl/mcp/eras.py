"""One pair of streams, for a client that speaks both eras of the protocol on it.

The SDK keeps a connection to the era of its first request. But a client whose `server/discover` is
answered late, as Copilot's is by a server that starts slowly, goes on with the older `initialize`.
"""

from collections.abc import Mapping
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

_Incoming = SessionMessage | Exception


async def serve_both(server: Server[Any]) -> None:
    """Each era has a connection of its own, and a request goes to the one that it is written in."""
    options = server.create_initialization_options()
    async with stdio_server() as (incoming, outgoing), anyio.create_task_group() as group:
        to_older, older = anyio.create_memory_object_stream[_Incoming]()
        to_newer, newer = anyio.create_memory_object_stream[_Incoming]()
        async with incoming, outgoing, to_older, to_newer:
            for requests in (older, newer):
                group.start_soon(server.run, requests, outgoing.clone(), options)
            # A notification names no era, and follows the request before it.
            latest = to_older
            async for item in incoming:
                message = item.message if isinstance(item, SessionMessage) else None
                if isinstance(message, types.JSONRPCRequest):
                    latest = to_newer if _is_of_the_newer(message) else to_older
                await latest.send(item)


def _is_of_the_newer(request: types.JSONRPCRequest) -> bool:
    meta = (request.params or {}).get("_meta")
    names_a_version = isinstance(meta, Mapping) and types.PROTOCOL_VERSION_META_KEY in meta
    return names_a_version and request.method != "initialize"

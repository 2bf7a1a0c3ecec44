"""Talking to MemPalace's MCP server, which runs as the agent for the length of one visit."""

import logging
import os
import shlex
import tempfile
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
import msgspec
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client

from agentctl.core.home import Home
from agentctl.learn.palace import PalaceFailed
from agentctl.store.environment import for_job
from agentctl.store.pauses import Paused, acting, check_not_paused

# How it says that nothing has been filed yet. The first write makes the palace.
_IS_NEW = ("Chroma database missing", "No palace found")
_STDERR_BYTES = 4000
_SECONDS_BETWEEN_CHECKS = 0.1

# The SDK would log a traceback for each stray line of the server's.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Palace:
    def __init__(self, client: Client, home: Home) -> None:
        self._home = home
        self._client = client

    async def call(self, tool: str, /, **arguments: object) -> dict[str, Any]:
        """Most failures come inside a reply that says it succeeded."""
        reply = await self._reply(tool, arguments)
        if reply.get("error") or reply.get("success") is False:
            raise PalaceFailed(_cause(tool, reply))
        return reply

    async def read(self, tool: str, /, **arguments: object) -> dict[str, Any]:
        """Nothing, from a palace that is new."""
        reply = await self._reply(tool, arguments)
        if reply.get("error") and reply["error"] not in _IS_NEW:
            raise PalaceFailed(_cause(tool, reply))
        return reply

    async def check_health(self) -> None:
        """`status` is content with a palace that can embed nothing, and a search is not."""
        await self.read("status")
        await self.read("search", query="health check", limit=1)

    async def _reply(self, tool: str, arguments: dict[str, object]) -> dict[str, Any]:
        check_not_paused(self._home.path)
        try:
            result = await self._client.call_tool(f"mempalace_{tool}", arguments)
        except MCPError as error:
            raise PalaceFailed(f"{tool} failed: {error}") from error
        texts = [block.text for block in result.content if block.type == "text"]
        # A notice for the agent may stand beside the reply.
        for text in () if result.is_error else texts:
            try:
                return msgspec.json.decode(text, type=dict[str, Any])
            except (msgspec.DecodeError, RecursionError):
                continue
        raise PalaceFailed(f"{tool} failed: {' '.join(texts) or 'its reply is empty'}")


def visit(
    home: Home, command: str, seconds: float, work: Callable[[Palace], Awaitable[None]]
) -> None:
    """Raises PalaceFailed or Paused. `work` must ask no verb: those fork, and this has threads."""
    with acting(home.path), tempfile.TemporaryFile("w+", errors="replace") as stderr:

        async def connect() -> None:
            program, *arguments = shlex.split(command)
            server = StdioServerParameters(
                command=str(home.expand(program)) if "/" in program else program,
                args=arguments,
                env=for_job(home.env),
                cwd=home.path,
            )
            with anyio.fail_after(seconds):
                transport = stdio_client(server, stderr)
                async with Client(transport, mode="legacy", validate_tool_results=False) as client:
                    await work(Palace(client, home))

        async def watch() -> None:
            while True:
                await anyio.sleep(_SECONDS_BETWEEN_CHECKS)
                check_not_paused(home.path)

        async def until_paused() -> None:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(watch)
                await connect()
                tasks.cancel_scope.cancel()

        try:
            anyio.run(until_paused)
        except Exception as group:
            error: BaseException = group
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            if isinstance(error, Paused):
                raise error from None
            size = os.fstat(stderr.fileno()).st_size
            said = os.pread(stderr.fileno(), _STDERR_BYTES, max(0, size - _STDERR_BYTES))
            raise _failure(error, command, seconds, said.decode(errors="replace")) from error


def _failure(error: BaseException, command: str, seconds: float, stderr: str) -> PalaceFailed:
    if isinstance(error, PalaceFailed):
        return PalaceFailed(str(error))
    if isinstance(error, TimeoutError):
        return PalaceFailed(f"it had not finished after {seconds:.0f} seconds")
    if isinstance(error, OSError) and error.filename:
        return PalaceFailed(
            f"cannot run {command}: {error.strerror}; set `mempalace_command` to its full path"
        )
    last_words = stderr.strip().rpartition("\n")[2]
    return PalaceFailed(f"{error}; it last said: {last_words}" if last_words else str(error))


def _cause(tool: str, reply: dict[str, Any]) -> str:
    said = (reply.get(key) for key in ("error", "details", "hint"))
    return f"{tool} failed: {'; '.join(map(str, filter(None, said))) or 'it gave no cause'}"

"""`mcp`: the server that gives an agent agentctl's tools."""

import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from agentctl.cli.streams import tell
from agentctl.core.errors import AgentctlError, BadInput, did_you_mean

app = typer.Typer()


@app.command()
def mcp(
    runtime: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose skills and memory, if the home has several."),
    ] = None,
) -> None:
    """Serve the verbs, memory, skills and thinking as MCP tools, on standard input and output.

    A runtime starts it. `apply` registers it when the agent's entry has `mcp: true`.

    $ agentctl mcp --runtime claude
    """
    from agentctl.runtimes import RUNTIMES
    from agentctl.runtimes.setup import INSTALL_THE_SDK

    if runtime and (runtime := runtime.strip().lower()) not in RUNTIMES:
        raise BadInput(
            f"there is no runtime {runtime[:80]!r}{did_you_mean(runtime, RUNTIMES)}",
            hint=f"use one of {', '.join(RUNTIMES)}",
            code="unknown_runtime",
        )
    if not find_spec("mcp"):
        raise AgentctlError("the MCP SDK is not installed", hint=INSTALL_THE_SDK, code="no_mcp_sdk")
    if sys.stdin.isatty():
        tell("note", "this waits for an MCP client; `agentctl agents set self mcp true` sets it up")
    from agentctl.mcp.server import serve

    serve(runtime or None)

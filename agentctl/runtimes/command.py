"""Finding a runtime's program."""

import shlex
import shutil
from collections.abc import Mapping

from agentctl.core.errors import AgentctlError
from agentctl.runtimes.protocol import Runtime


def command_variable(runtime: Runtime) -> str:
    return f"AGENTCTL_{runtime.name.upper()}_COMMAND"


def command_of(runtime: Runtime, settings: Mapping[str, str]) -> list[str]:
    """The ledger's `runtime_command`, else the runtime's name; looked up on the settings' PATH."""
    given = settings.get(command_variable(runtime), "").strip() or runtime.name
    hint = "set its full path with `agentctl agents set AGENT runtime_command PATH`, and apply"
    try:
        name, *arguments = shlex.split(given)
    except ValueError as error:
        raise AgentctlError(f"cannot use {given!r}: {error}", hint=hint) from error
    if not (path := shutil.which(name, path=settings.get("PATH"))):
        raise AgentctlError(f"cannot find the program {name!r}", hint=hint, code="no_runtime")
    return [path, *arguments]

"""The variables that choose a runtime's program, and which model runs where."""

import shlex
import shutil
from collections.abc import Mapping
from typing import Literal, NamedTuple

from agentctl.core.errors import AgentctlError
from agentctl.runtimes.table import Runtime

# The ledger's keys. `skill_model` is for reviews; `cron_model` for jobs and the dream-cycle.
ModelKey = Literal["model", "skill_model", "cron_model"]


def command_variable(runtime: str) -> str:
    return f"AGENTCTL_{runtime.upper()}_COMMAND"


def command_of(runtime: str, variables: Mapping[str, str]) -> list[str]:
    """The ledger's `runtime_command`, else the runtime's name; looked up on the variables' PATH."""
    given = variables.get(command_variable(runtime), "").strip() or runtime
    hint = "set its full path with `agentctl agents set AGENT runtime_command PATH`, and apply"
    try:
        name, *arguments = shlex.split(given)
    except ValueError as error:
        raise AgentctlError(f"cannot use {given!r}: {error}", hint=hint) from error
    if not (path := shutil.which(name, path=variables.get("PATH"))):
        raise AgentctlError(f"cannot find the program {name!r}", hint=hint, code="no_runtime")
    return [path, *arguments]


class Choice(NamedTuple):
    # None leaves it to the runtime's own settings.
    model: str | None
    why: str


def variable(runtime: Runtime, key: ModelKey) -> str:
    return f"{runtime.name}_{key}".upper()


def choose(runtime: Runtime, key: ModelKey, variables: Mapping[str, str]) -> Choice:
    if model := variables.get(variable(runtime, key), "").strip():
        return Choice(model, f"{key} is set")
    if key == "skill_model" and runtime.default_skill_model:
        return Choice(runtime.default_skill_model, f"the default for {runtime.name}")
    if model := variables.get(variable(runtime, "model"), "").strip():
        return Choice(model, f"{key} is not set, so the agent's own model")
    return Choice(None, f"no model is set, so {runtime.name} chooses")

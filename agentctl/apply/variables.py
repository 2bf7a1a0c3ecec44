"""From an agent's entry to the variables that put it in effect."""

from collections.abc import Sequence
from typing import get_args

from agentctl.core.home import Home
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.setup import command_variable
from agentctl.runtimes.table import Runtime
from agentctl.runtimes.variables import ModelKey, variable
from agentctl.store.environment import ENV_FILE_VARIABLE
from agentctl.store.ledger.entries import AgentEntry
from agentctl.store.ledger.settings import as_variables


def backfilled(entry: AgentEntry) -> AgentEntry:
    """With its runtime's default review model written out, so that no upgrade changes it unseen."""
    default = RUNTIMES[entry.runtime].default_skill_model if entry.runtime else None
    return entry.updated(skill_model=default) if default and not entry.skill_model else entry


def model_variables(entry: AgentEntry, runtime: Runtime) -> dict[str, str]:
    """An empty one stands for the agent's own model."""
    return {variable(runtime, key): getattr(entry, key) or "" for key in get_args(ModelKey)}


def variables_of(entry: AgentEntry, runtimes: Sequence[Runtime], home: Home) -> dict[str, str]:
    variables: dict[str, str] = {}
    for runtime in runtimes:
        variables |= model_variables(entry, runtime)
        if not entry.skill_model and runtime.default_skill_model:
            variables[variable(runtime, "skill_model")] = runtime.default_skill_model
        if entry.runtime_command:
            variables[command_variable(runtime.name)] = entry.runtime_command
    if entry.env_file:
        variables[ENV_FILE_VARIABLE] = str(home.expand(entry.env_file))
    return variables | as_variables(entry)

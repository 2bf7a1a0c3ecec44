"""The variables that choose which model runs where, and those that belong to one session."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from agentctl.core.home import Home
from agentctl.runtimes.table import Runtime

# The ledger's keys. `skill_model` is for reviews; `cron_model` for jobs and the dream-cycle.
ModelKey = Literal["model", "skill_model", "cron_model"]

# A job's session has the job's own model as its CRON_MODEL.
_OF_A_SESSION = re.compile(
    r"(CLAUDE(_CODE)?|CODEX|COPILOT|HERMES|OPENCODE|PI)_"
    r"((SESSION|THREAD|PROJECT|CHILD|STARTER|MESSAGING|KANBAN)(_.*)?|PLUGIN_(ROOT|DATA)"
    r"|CRON_MODEL|EFFORT|ENTRYPOINT|ENV_FILE|PID|SSE_PORT|TASK_LIST_ID)"
    r"|COPILOT_(CLI|CLI_RESOLVED_DIST_DIR|LOADER_PID|HOOK_DIR|AGENT_SESSION_ID)"
    r"|CLAUDECODE|PI_CODING_AGENT|AI_AGENT|GIT_(DIR|WORK_TREE|INDEX_FILE)|(OLD)?PWD|INIT_CWD"
)


class Choice(NamedTuple):
    # None leaves it to the runtime's own settings.
    model: str | None
    why: str


def variable(runtime: Runtime, key: ModelKey) -> str:
    return f"{runtime.name}_{key}".upper()


def choose(runtime: Runtime, key: ModelKey, variables: Mapping[str, str]) -> Choice:
    default = runtime.default_skill_model if key == "skill_model" else None
    # `apply` writes the default into the variable, though nobody has set it.
    if (model := variables.get(variable(runtime, key), "").strip()) and model != default:
        return Choice(model, f"{key} is set")
    if default:
        return Choice(default, f"the default for {runtime.name}")
    if model := variables.get(variable(runtime, "model"), "").strip():
        return Choice(model, f"{key} is not set, so the agent's own model")
    return Choice(None, f"no model is set, so {runtime.name} chooses")


def as_sent(runtime: Runtime, choice: Choice, home: Home) -> Choice:
    """Under the name that this home's provider knows it by."""
    if not (choice.model and (found := runtime.access.alias(home, choice.model))):
        return choice
    alias, cause = found
    return Choice(alias, f"{choice.why}; the alias for {choice.model}, as {cause} is set")


def without_session(variables: Mapping[str, str]) -> dict[str, str]:
    """What a hook inherited, less what names its session or project. PATH and logins stay."""
    return {name: value for name, value in variables.items() if not _OF_A_SESSION.fullmatch(name)}

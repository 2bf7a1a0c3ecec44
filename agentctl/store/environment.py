"""The variables in effect: the entry's, the process's, and those in `~/.config/agentctl/env`."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agentctl.core.errors import AgentctlError, Unreadable
from agentctl.core.files import MIB, read_text
from agentctl.core.home import Home
from agentctl.core.versions import NewerSchema, is_newer
from agentctl.store.ledger.roster import LiveEntry
from agentctl.store.ledger.settings import SETTINGS, as_text, setting_from
from agentctl.store.places import user_config_dir

SCHEMA = 1
VERSION_VARIABLE = "AGENTCTL_SCHEMA"
ENV_FILE_VARIABLE = "AGENTCTL_ENV_FILE"
NEVER_FROM_THE_PROCESS = {each.variable for each in SETTINGS.values() if each.ledger_only}

_HEADER = "# Written by `agentctl apply`. Change it with `agentctl agents set`, then apply.\n"


def env_path(home: Path) -> Path:
    return user_config_dir(home) / "env"


def render_env(variables: Mapping[str, str]) -> str:
    lines = {VERSION_VARIABLE: str(SCHEMA), **dict(sorted(variables.items()))}
    return _HEADER + "".join(f"{name}={_quoted(value)}\n" for name, value in lines.items())


def read_env(path: Path) -> dict[str, str]:
    """Raises FileNotFoundError. No `$NAME` in a value is expanded."""
    try:
        text = read_text(path, MIB)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise Unreadable.because(path, error) from error
    from dotenv.parser import parse_stream

    variables = {}
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or "\0" in binding.original.string:
            # The line itself may hold a key, so it is not shown.
            raise AgentctlError(
                f"cannot read {path}: line {binding.original.line} is not KEY=value",
                hint="correct the line, or delete it",
                code="bad_settings",
            )
        if binding.key and binding.value is not None:
            variables[binding.key] = binding.value
    return variables


def applied_variables(home: Path) -> dict[str, str]:
    """Empty before the first `apply`."""
    try:
        variables = read_env(env_path(home))
    except FileNotFoundError:
        return {}
    if is_newer(found := variables.get(VERSION_VARIABLE), SCHEMA):
        raise NewerSchema(env_path(home), found, SCHEMA)
    return variables


def effective(home: Path, process: Mapping[str, str], agent: str = "self") -> dict[str, str]:
    """The process's variables, over the entry, over the rendered ones. But where the entry has a
    safety setting, a variable can only make it stricter. Raises if the entry is broken."""
    own = {name: value for name, value in process.items() if name not in NEVER_FROM_THE_PROCESS}
    rendered = applied_variables(home)
    variables = rendered | own
    if not (entry := LiveEntry(home, agent).now()):
        return variables
    given = entry.given()
    for key, setting in SETTINGS.items():
        name, value = setting.variable, getattr(entry, key)
        if own.get(name, "").strip():
            if key in given and setting.stricter:
                variables[name] = as_text(key, setting.stricter(value, setting_from(own, key)))
        elif key in given:
            variables[name] = as_text(key, given[key])
        elif name in rendered and setting.stricter:
            variables[name] = as_text(key, setting.stricter(value, setting_from(rendered, key)))
        elif setting.only_reads:
            variables.pop(name, None)
    return variables


def setting_in_effect(home: Home, key: str) -> Any:
    return setting_from(effective(home.path, home.env, home.agent), key)


def for_job(variables: Mapping[str, str]) -> dict[str, str]:
    """With the agent's `env_file`, which stands in for the shell start-up that cron skips."""
    return {**variables, **env_file_variables(variables)}


def env_file_variables(variables: Mapping[str, str]) -> dict[str, str]:
    if not (named := variables.get(ENV_FILE_VARIABLE)):
        return {}
    try:
        own = read_env(Path(named))
    except FileNotFoundError:
        raise AgentctlError(
            f"cannot find the env_file {named}",
            hint="create it with mode 0600, or run `agentctl agents unset AGENT env_file`",
            code="bad_settings",
        ) from None
    return {name: value for name, value in own.items() if name not in NEVER_FROM_THE_PROCESS}


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./-]*", value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"

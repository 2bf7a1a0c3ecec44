"""How a runtime is set up and started, for `apply`, `cron run` and model calls.

Settings are plain data here. `apply` parses each file, and edits its text to match the result.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.programs import Programs
from agentctl.runtimes.settings import Settings, as_object, as_texts, with_entry

# For runtimes that know dozens of providers, each with its own variable.
PROVIDER_KEY = re.compile(r"\w+_(API_KEY|TOKEN|CREDENTIALS)|AWS_(PROFILE|ACCESS_KEY_ID|BEARER\w+)")
# Stands for the prompt in a job's arguments, where a runtime cannot take it on stdin.
JOB_PROMPT = "\0"
SERVER_NAME = "agentctl"
# What follows the interpreter. `apply` knows its own entry by these.
SERVER_ARGUMENTS = ("-I", "-m", "agentctl", "mcp", "--runtime")
INSTALL_THE_SDK = "install agentctl with its extra: `uv tool install '.[mcp]'`"
# The start of the SHA-256 of each extension's template in 0.1.0.
_RELEASED_SCRIPTS = ("83435e8426dd5bc7", "fb93a6e20d527d14")


class Hook(NamedTuple):
    """What a runtime is to run."""

    words: Sequence[str]
    env: Mapping[str, str]

    def shell_line(self) -> str:
        variables = "".join(f"{name}={shlex.quote(value)} " for name, value in self.env.items())
        return variables + shlex.join(self.words)


def script_with(hook: Hook | None, template: Path) -> str | None:
    """A runtime's extension, which runs the hook and leaves out other projects' lessons."""
    if not hook:
        return None
    shared = Path(__file__).with_name("other_projects.js").read_text(encoding="utf-8")
    text = template.read_text(encoding="utf-8").replace("AGENTCTL_OTHER_PROJECTS\n", shared)
    return text.replace("AGENTCTL_HOOK", json.dumps(hook._asdict()))


def is_released_script(content: bytes, hook: Hook) -> bool:
    """Whether an earlier release wrote it for this hook, which it therefore still runs."""
    template = content.replace(json.dumps(hook._asdict()).encode(), b"AGENTCTL_HOOK")
    return hashlib.sha256(template).hexdigest().startswith(_RELEASED_SCRIPTS)


class Server(NamedTuple):
    """Our MCP server, and the file that registers it. With no command, it is to be taken out."""

    file: Path
    command: Hook | None = None


class Integration(NamedTuple):
    """All that we want installed in one runtime. The default is nothing, which takes ours out."""

    # At the end of each turn.
    hook: Hook | None = None
    model: str | None = None
    # The hooks of background thinking, by the runtime's name for the event.
    thinking: Mapping[str, Hook] = {}
    server: Server | None = None
    # For a runtime that serves many people.
    owner: str | None = None


class UnexpectedShape(ValueError):
    """A setting that must be edited has a type that the runtime does not give it."""


class Setup(Protocol):
    SETTINGS_FILE: str
    # The suffix to read its files by, where their own would mislead.
    SYNTAX: str | None = None

    def settings_files(self, root: Path) -> Sequence[Path]:
        """Those that we share with the user. The first holds the model.

        The suffix says how one is written: `.json`, `.jsonc`, `.toml` or `.yaml`.
        """
        return [root / self.SETTINGS_FILE]

    def own_files(self, root: Path, ours: Integration) -> Mapping[Path, str | None]:
        """Files that are wholly ours. Always the same paths, with None for one not wanted."""
        return {}

    def home_files(self, home: Path, root: Path, ours: Integration) -> Mapping[Path, str | None]:
        """As `own_files`, for those that lie in the home wherever the runtime's folder is."""
        return {}

    def check_stored(self, home: Path, found: Mapping[Path, bytes | None]) -> None:
        """Raises NewerSchema if a later release wrote one of `home_files`."""
        return

    def persons_files(self, root: Path, found: Mapping[Path, bytes | None]) -> Sequence[Path]:
        """Those of `own_files` that a person has written or needs, and that must stay."""
        return ()

    def check_folder(self, root: Path) -> None:
        """Raises AgentctlError if nothing may be added to it."""
        return

    def with_hooks(self, path: Path, settings: Settings, ours: Integration) -> Settings:
        """A copy of one file's settings with just these entries of ours, and all else as it was.

        It is pure, and knows our entries by their look. The model is left to `model_settings`.
        Raises UnexpectedShape.
        """
        return dict(settings)

    @abstractmethod
    def server_file(self, home: Home) -> Path:
        """Where the user's MCP servers are registered. It may be one of the `settings_files`."""

    def with_server(self, settings: Settings, server: Hook | None) -> Settings:
        """As `with_hooks`, for our MCP server in that file."""
        return with_our_entry(settings, "mcp_servers", usual_entry(server))

    def with_released_server(self, settings: Settings) -> Settings:
        """With our server registered as 0.1.0 did it, which still works."""
        return settings

    def model_settings(self, model: str, settings: Settings) -> Mapping[str, str]:
        """What makes `model` the model of new sessions. `a.b` is the key `b` in the table `a`.

        `apply` records the values that these displace, and puts them back.
        """
        return {"model": model}

    def warnings(self, root: Path, settings: Settings, ours: Integration) -> Mapping[str, str]:
        """By code, why something will have no effect under the first file's new settings."""
        return {}

    @abstractmethod
    def folder_variables(self, home: Home) -> Mapping[str, str]:
        """What tells the runtime of its moved folders. Empty when none is moved."""

    def job_arguments(self, session_id: str, model: str | None) -> Sequence[str]:
        """For one unattended session, with this id if it can be given. Its prompt is on stdin."""
        return ["-p", "--session-id", session_id, *(["--model", model] if model else [])]

    def job_session(self, home: Home, given: str, printed: str) -> str | None:
        """The id of a job's session, if the runtime chose it in place of the `given` one.

        `printed` is the start and the end of its stderr.
        """
        return None

    @abstractmethod
    def has_login(self, home: Home) -> bool:
        """Whether its files or `home.env` hold one. Nothing checks that it is still good."""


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


def command_variable(runtime: str) -> str:
    return f"AGENTCTL_{runtime.upper()}_COMMAND"


def command_of(runtime: str, variables: Mapping[str, str]) -> list[str]:
    """The ledger's `runtime_command`, else the runtime's name; looked up on the variables' PATH.

    What is no longer where `apply` found it is looked for as `apply` would now.
    """
    given = variables.get(command_variable(runtime), "").strip() or runtime
    hint = "set its full path with `agentctl agents set AGENT runtime_command PATH`, and apply"
    try:
        name, *arguments = shlex.split(given)
    except ValueError as error:
        raise AgentctlError(f"cannot use {given!r}: {error}", hint=hint) from error
    path = shutil.which(name, path=variables.get("PATH"))
    # After an interpreter comes its script.
    if path and all(os.path.exists(word) for word in arguments[:1] if os.path.isabs(word)):
        return [path, *arguments]
    home = Path(variables.get("HOME") or Path.home())
    wanted = _asked_for(runtime, given, home)
    if found := Programs(home, variables, earlier=given).command(wanted):
        return found
    missing = shlex.split(wanted)[0]
    raise AgentctlError(f"cannot find the program {missing!r}", hint=hint, code="no_runtime")


def _asked_for(runtime: str, given: str, home: Path) -> str:
    """What `apply` made `given` from, so that no other program stands in for a person's choice."""
    from agentctl.store.environment import applied_variables
    from agentctl.store.ledger.entries import OwnEntry
    from agentctl.store.ledger.roster import Roster, read_entry
    from agentctl.store.places import user_config_dir

    if given == runtime or applied_variables(home).get(command_variable(runtime)) != given:
        return given
    roster = Roster()
    if (name := roster.own_name()) == "self":
        own = read_entry(user_config_dir(home) / "self.yaml", OwnEntry)
        return (own and own.runtime_command) or runtime
    roster.member(name)
    return roster.entries[name].runtime_command or runtime

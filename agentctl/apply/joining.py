"""Whether a runtime that release 0.1.0 only read joins the others of a home.

An entry and a home that were valid without it must go on applying, so it is left alone instead.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.apply import syntax
from agentctl.core.errors import AgentctlError
from agentctl.core.files import read_bytes
from agentctl.core.home import Home
from agentctl.runtimes.settings import MAX_SETTINGS_BYTES, Settings
from agentctl.runtimes.setup import SERVER_ARGUMENTS, Hook, UnexpectedShape
from agentctl.runtimes.table import Runtime

if TYPE_CHECKING:
    from agentctl.store.ledger.entries import AgentEntry

_FOR_ONE = ("crons", "model", "runtime_home", "runtime_command")
_MODELS = ("skill_model", "cron_model")


def obstacle_to_joining(runtime: Runtime, entry: "AgentEntry", home: Home) -> str | None:
    keys = _FOR_ONE if entry.model_command else _FOR_ONE + _MODELS
    if key := next((it for it in keys if getattr(entry, it)), None):
        return f"the entry's `{key}` is taken to be for another runtime"
    setup, server = runtime.setup, runtime.setup.server_file(home)
    try:
        for path in setup.settings_files(runtime.root(home)):
            _parsed(runtime, path)
        if entry.mcp:
            ours = Hook(["python", *SERVER_ARGUMENTS, runtime.name], {})
            setup.with_server(_parsed(runtime, server), ours)
    except AgentctlError as error:
        return f"agentctl {error.message}"
    except OSError as error:
        return f"agentctl cannot read {error.filename}: {error.strerror}"
    except UnexpectedShape as error:
        return f"in {server}, {error}"
    return None


def _parsed(runtime: Runtime, path: Path) -> Settings:
    try:
        return syntax.parse(path, read_bytes(path, MAX_SETTINGS_BYTES), runtime.setup.SYNTAX)
    except FileNotFoundError:
        return {}

"""`applied.json`: where apply has put a hook and what it displaced, so that it can be undone."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from agentctl.core.errors import AgentctlError, Unreadable
from agentctl.core.files import MIB, read_bytes
from agentctl.core.versions import NewerSchema, schema_in
from agentctl.store.places import state_dir

SCHEMA = 1
# Room for the most rules that an entry may have.
_MAX_BYTES = 32 * MIB


class Displaced(Struct, frozen=True, kw_only=True):
    ours: str
    earlier: Any = UNSET


class AddedRule(Struct, frozen=True, omit_defaults=True):
    """An item of the list at `keys` in the settings, or the value there."""

    keys: tuple[str, ...]
    # None is the list or table itself, which was made to hold rules.
    value: str | None = None
    # The one word that a table took the place of.
    earlier: str | None = None


class Installed(Struct, frozen=True, kw_only=True):
    runtime: str
    root: str
    # The settings files that were not there before.
    made: list[str] = field(default_factory=list)
    settings: dict[str, Displaced] = field(default_factory=dict)
    # Those that thinking has a hook for.
    events: list[str] = field(default_factory=list)
    # The file that registers our MCP server.
    server: str | UnsetType = UNSET
    # Not those that the person had already.
    rules: list[AddedRule] | UnsetType = UNSET


class _File(Struct):
    schema: int
    installed: list[Installed]


def record_path(home: Path) -> Path:
    return state_dir(home) / "applied.json"


def read_record(home: Path) -> list[Installed]:
    try:
        return parse_record(home, read_bytes(record_path(home), _MAX_BYTES))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise Unreadable.because(record_path(home), error) from error


def parse_record(home: Path, content: bytes | None) -> list[Installed]:
    if content is None:
        return []
    if (found := schema_in(content)) > SCHEMA:
        raise NewerSchema(record_path(home), found, SCHEMA)
    try:
        file = msgspec.json.decode(content, type=_File)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise AgentctlError(
            f"cannot use {record_path(home)}: {error}",
            hint="move it away and apply again; `--remove` then cannot restore the earlier model",
            code="bad_settings",
        ) from error
    return file.installed


def render_record(installed: list[Installed]) -> bytes | None:
    if not installed:
        return None
    return msgspec.json.format(msgspec.json.encode(_File(SCHEMA, installed))) + b"\n"

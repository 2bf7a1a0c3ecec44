"""The modules that `apply` adds to an Eve project. They name no path of this host, so they can be
committed: what differs from host to host is in `settings.json`, in the home."""

import json
import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from agentctl.core.errors import AgentctlError
from agentctl.core.files import plain_bytes
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.versions import NewerSchema, schema_in
from agentctl.runtimes.eve import data_folder, root
from agentctl.runtimes.eve.records import SCHEMA
from agentctl.runtimes.settings import Settings, as_text, read_settings
from agentctl.runtimes.setup import Hook, Integration, Setup

_OLDEST = (1, 9)
# The one that the others import comes first.
_MODULES = [f"agent/{it}/agentctl.ts" for it in ("lib", "hooks", "skills", "instructions", "tools")]
_MARK = "// Written by `agentctl apply`, and yours once edited. Checksum: "


class EveSetup(Setup):
    # It is never changed.
    SETTINGS_FILE = "package.json"

    def check_folder(self, root: Path) -> None:
        # To make `agent/` in a project of the flat layout would hide the agent from Eve.
        if not (root / "agent").is_dir():
            raise AgentctlError(
                f"{root} is no Eve project with a folder `agent`",
                hint="run `agentctl agents set AGENT workspace FOLDER`; "
                "or, if the agent's files lie at the top, move them into `agent`",
                code="no_workspace",
            )
        packages = (it / "node_modules/eve/package.json" for it in (root, *root.parents))
        versions = (as_text(read_settings(it, Problems("")).get("version")) for it in packages)
        version = next(filter(None, versions), "")
        if version and tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
            raise AgentctlError(
                f"{root} has Eve {version}, which agentctl's modules could break",
                hint=f"upgrade it to {_OLDEST[0]}.{_OLDEST[1]} or later",
                code="no_runtime",
            )

    def own_files(self, root: Path, ours: Integration) -> dict[Path, str | None]:
        return {root / name: _marked(name) if ours.hook else None for name in _MODULES}

    def home_files(self, home: Path, root: Path, ours: Integration) -> dict[Path, str | None]:
        path = data_folder(home) / "settings.json"
        if not ours.hook:
            return {path: None}
        answers = Hook([ours.hook.words[0], "-I", "-m", "agentctl.cli.for_owner"], ours.hook.env)
        settings = {
            "schema": SCHEMA,
            "owner": ours.owner,
            "project": str(root),
            "hook": ours.hook._asdict(),
            "answers": answers._asdict(),
        }
        return {path: json.dumps(settings, indent=2) + "\n"}

    def check_stored(self, home: Path, found: Mapping[Path, bytes | None]) -> None:
        path = data_folder(home) / "settings.json"
        if (schema := schema_in(found[path] or b"")) > SCHEMA:
            raise NewerSchema(path, schema, SCHEMA)

    def persons_files(self, root: Path, found: Mapping[Path, bytes | None]) -> list[Path]:
        library, *_ = paths = [root / name for name in _MODULES]
        theirs = [it for it in paths if (text := found[it]) is not None and not _is_unedited(text)]
        # Without it, a module that stays would fail the build.
        is_needed = any(b"lib/agentctl" in (found[it] or b"") for it in theirs)
        return list(dict.fromkeys(theirs + [library] * (is_needed and found[library] is not None)))

    def server_file(self, home: Home) -> Path:
        """Eve takes no server on stdio, so nothing is registered here."""
        return root(home) / self.SETTINGS_FILE

    def with_server(self, settings: Settings, server: Hook | None) -> Settings:
        return settings

    def model_settings(self, model: str, settings: Settings) -> dict[str, str]:
        return {}

    def folder_variables(self, home: Home) -> dict[str, str]:
        return {}

    def has_login(self, home: Home) -> bool:
        return False


def _marked(name: str) -> str:
    # They are not written for the project's own type checks.
    text = "// @ts-nocheck\n" + Path(__file__).parent.joinpath(name).read_text(encoding="utf-8")
    return f"{_MARK}{_checksum(text.encode())}\n{text}"


def _is_unedited(content: bytes) -> bool:
    first, _, rest = plain_bytes(content).partition(b"\n")
    return first == f"{_MARK}{_checksum(rest)}".encode()


def _checksum(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]

"""The place that a verb reads."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

# Under a home.
STATE_FOLDER = ".local/state/agentctl"


class Narrowing(Struct, frozen=True):
    """The part of a home's history that is asked about. `search.History` shows no other."""

    # Absolute, or under `~`.
    project: str | None = None
    runtime: str | None = None
    # The last moment that counts.
    until: str | None = None

    def __bool__(self) -> bool:
        return bool(self.project or self.runtime or self.until)

    @property
    def splits_a_runtime(self) -> bool:
        return bool(self.project or self.until)

    @property
    def clause(self) -> str:
        """To follow "there is no session", which may be so only of this part."""
        return " that fits --project, --runtime and --until" if self else ""

    def is_late(self, timestamp: str) -> bool:
        return self.until is not None and timestamp > self.until


class Home(Struct, frozen=True, kw_only=True):
    agent: str
    path: Path
    workspace: Path
    # The variables that move a runtime's folders. Verbs read these, never `os.environ`.
    env: Mapping[str, str]
    # None stands for every runtime that is found in the home.
    runtime: str | None = None
    runtime_home: Path | None = None
    # Whether `runtime_home` is one account or profile, to be seen without the others.
    is_one_folder: bool = False
    # Whether `env` came from a shell or a session of another of them.
    is_another_account: bool = False
    # Those that its history is to be seen without.
    hidden_sessions: frozenset[str] = frozenset()
    # Whether, of an agent that serves many people, only the owner's sessions are seen.
    is_owners_only: bool = False
    narrowing: Narrowing = Narrowing()
    # Whether root is reading it only to warm up, and so may follow no path that a transcript names.
    is_rehearsal: bool = False

    @classmethod
    def of_caller(cls) -> "Home":
        try:
            workspace = Path.cwd()
        except FileNotFoundError:
            workspace = Path(os.environ.get("PWD", "/nonexistent"))
        return cls(agent="self", path=Path.home(), workspace=workspace, env=dict(os.environ))

    def expand(self, path: str) -> Path:
        """A path from a setting or a variable, with `~` as this home."""
        if path == "~" or path.startswith("~/"):
            return self.path / path[2:]
        return self.workspace / path

    def moved(self, variable: str, default: str) -> Path:
        """The folder that a variable names, else `default` under the home."""
        value = self.env.get(variable)
        return self.expand(value) if value else self.path / default

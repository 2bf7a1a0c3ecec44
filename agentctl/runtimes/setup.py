"""What `apply` and `cron run` need to know of a runtime. Only `has_login` touches the disk."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from agentctl.core.home import Home
from agentctl.runtimes.settings import Settings


class Hook(NamedTuple):
    """What to run at the end of each turn."""

    words: Sequence[str]
    env: Mapping[str, str]


class UnexpectedShape(ValueError):
    """A setting that must be edited has a type that the runtime does not give it."""


class Setup(Protocol):
    def settings_file(self, root: Path) -> Path: ...

    def hook_files(self, root: Path, hook: Hook | None) -> Mapping[Path, str | None]:
        """Files that are wholly ours. With no hook the same paths, each with None."""

    def with_hook(self, settings: Settings, hook: Hook | None) -> Settings:
        """A copy with this hook as our only one, and all else as it was."""

    def model_settings(self, model: str) -> Mapping[str, str]:
        """The top-level settings that make `model` the model of new sessions."""

    def why_model_is_ignored(self, settings: Settings) -> str | None: ...

    def folder_variables(self, home: Home) -> Mapping[str, str]:
        """What tells the runtime of its moved folders. Empty when none is moved."""

    def job_arguments(self, session_id: str, model: str | None) -> Sequence[str]:
        """For one unattended session with this id, whose prompt comes on stdin."""

    def has_login(self, home: Home) -> bool:
        """Whether its files or `home.env` hold one. Nothing checks that it is still good."""

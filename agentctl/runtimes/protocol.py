"""What agentctl needs to know of a runtime."""

import os
from abc import ABC, abstractmethod
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, cast

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home

if TYPE_CHECKING:
    from agentctl.core.events import Lane
    from agentctl.runtimes.authoring import Authoring
    from agentctl.runtimes.calls import Calls
    from agentctl.runtimes.checkup import Checkup
    from agentctl.runtimes.knowledge import Knowledge
    from agentctl.runtimes.moments import Moments
    from agentctl.runtimes.setup import Setup
    from agentctl.runtimes.transcripts import Sessions

    # A runtime's package assigns its modules to one of these, for mypy to check them.
    ReadingParts = tuple[Sessions, Knowledge]
    Parts = tuple[Sessions, Knowledge, Setup, Calls, Authoring]


class ReadOnlyRuntime(AgentctlError):
    code = "read_only_runtime"

    def __init__(self, name: str) -> None:
        super().__init__(
            f"agentctl only reads {name}: it gets no hook, model, job, skill or memory",
            hint="`agentctl sessions` and the other verbs still answer for it",
        )


class Runtime(ABC):
    """Every command imports each runtime's `__init__`, so that must import next to nothing.

    Each part is the module of that name in the runtime's package, imported on first use.
    """

    name: str
    default_skill_model: str | None = None
    # It has no setup, calls or authoring, and asking for one raises ReadOnlyRuntime.
    is_read_only = False
    has_checkup = False
    # The setting that says how long it keeps a transcript, if it deletes any.
    retention_setting: str | None = None
    # It has the part `moments`, and so hooks for background thinking.
    has_moments = False
    # Whether its scheduled sessions are mined where nobody has said.
    mines_cron = True
    # A regular expression for a tool's name or arguments, when the call reads its earlier sessions.
    history_pattern: str

    @staticmethod
    @abstractmethod
    def root(home: Home) -> Path:
        """The runtime's own folder, wherever the ledger or its variables have moved it."""

    def is_present(self, home: Home) -> bool:
        return os.path.lexists(self.root(home))

    def is_mined(self, lane: "Lane", cron: bool | None) -> bool:
        """`cron` is the user's word on scheduled sessions, if they have given one."""
        return lane != "cron" or (self.mines_cron if cron is None else cron)

    @property
    def sessions(self) -> "Sessions":
        return cast("Sessions", self._part("sessions"))

    @property
    def knowledge(self) -> "Knowledge":
        return cast("Knowledge", self._part("knowledge"))

    @property
    def setup(self) -> "Setup":
        return cast("Setup", self._writing_part("setup"))

    @property
    def calls(self) -> "Calls":
        return cast("Calls", self._writing_part("calls"))

    @property
    def authoring(self) -> "Authoring":
        return cast("Authoring", self._writing_part("authoring"))

    @property
    def moments(self) -> "Moments":
        return cast("Moments", self._writing_part("moments"))

    @property
    def checkup(self) -> "Checkup | None":
        return cast("Checkup", self._part("checkup")) if self.has_checkup else None

    def _part(self, part: str) -> object:
        return import_module(f"{type(self).__module__}.{part}")

    def _writing_part(self, part: str) -> object:
        if self.is_read_only:
            raise ReadOnlyRuntime(self.name)
        return self._part(part)

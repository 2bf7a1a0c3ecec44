"""What agentctl needs to know of a runtime."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home

if TYPE_CHECKING:
    from agentctl.core.events import Lane
    from agentctl.runtimes.authoring import Authoring
    from agentctl.runtimes.calls import Calls
    from agentctl.runtimes.checkup import Checkup
    from agentctl.runtimes.hook_events import HookEvents
    from agentctl.runtimes.knowledge import Knowledge
    from agentctl.runtimes.setup import Setup
    from agentctl.runtimes.transcripts import Sessions


class ReadOnlyRuntime(AgentctlError):
    code = "read_only_runtime"

    def __init__(self, name: str) -> None:
        super().__init__(
            f"agentctl only reads {name}: it gets no hook, model, job, skill or memory",
            hint="`agentctl sessions` and the other verbs still answer for it",
        )


class Runtime(ABC):
    """Each part is the module of that name in the runtime's package. `table.py` has the rows."""

    name: str
    default_skill_model: str | None = None
    # It has no setup, calls or authoring, and asking for one raises ReadOnlyRuntime.
    is_read_only = False
    # The setting that says how long it keeps a transcript, if it deletes any.
    retention_setting: str | None = None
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
    @abstractmethod
    def sessions(self) -> "Sessions": ...

    @property
    @abstractmethod
    def knowledge(self) -> "Knowledge": ...

    @property
    def setup(self) -> "Setup":
        raise ReadOnlyRuntime(self.name)

    @property
    def calls(self) -> "Calls":
        raise ReadOnlyRuntime(self.name)

    @property
    def authoring(self) -> "Authoring":
        raise ReadOnlyRuntime(self.name)

    @property
    def hook_events(self) -> "HookEvents | None":
        """None if it gets no hooks for background thinking."""
        return None

    @property
    def checkup(self) -> "Checkup | None":
        return None

"""What agentctl needs to know of a runtime."""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from agentctl.core.home import Home

if TYPE_CHECKING:
    from agentctl.runtimes.authoring import Authoring
    from agentctl.runtimes.calls import Calls
    from agentctl.runtimes.knowledge import Knowledge
    from agentctl.runtimes.setup import Setup
    from agentctl.runtimes.transcripts import Sessions


class Runtime(Protocol):
    """Each part is a module that is imported on first use, so that start-up stays short."""

    @property
    def name(self) -> str: ...

    @property
    def default_skill_model(self) -> str | None: ...

    def root(self, home: Home) -> Path:
        """The runtime's own folder, wherever the ledger or its variables have moved it."""

    def is_present(self, home: Home) -> bool: ...

    @property
    def calls(self) -> "Calls": ...

    @property
    def authoring(self) -> "Authoring": ...

    @property
    def sessions(self) -> "Sessions": ...

    @property
    def knowledge(self) -> "Knowledge": ...

    @property
    def setup(self) -> "Setup": ...

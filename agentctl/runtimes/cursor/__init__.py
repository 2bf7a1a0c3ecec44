"""Cursor. Experimental: it is read from its documented format, and was never run."""

from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.core.home import Home
from agentctl.runtimes.protocol import Runtime

if TYPE_CHECKING:
    from agentctl.runtimes.cursor import knowledge, sessions
    from agentctl.runtimes.protocol import ReadingParts
    from agentctl.runtimes.transcripts import LinkedSessions, StoredSessions

    _: ReadingParts = (sessions, knowledge)
    _forms: tuple[LinkedSessions, StoredSessions] = (sessions, sessions)


def root(home: Home) -> Path:
    return home.runtime_home or home.path / ".cursor"


class Cursor(Runtime):
    name = "cursor"
    history_pattern = r"/agent-transcripts"
    is_read_only = True
    root = staticmethod(root)

"""Codex CLI."""

from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.core.home import Home
from agentctl.runtimes.protocol import Runtime

if TYPE_CHECKING:
    from agentctl.runtimes.codex import authoring, calls, knowledge, sessions, setup
    from agentctl.runtimes.protocol import Parts
    from agentctl.runtimes.transcripts import LineSessions

    _: Parts = (sessions, knowledge, setup, calls, authoring)
    _form: LineSessions = sessions


def root(home: Home) -> Path:
    return home.runtime_home or home.moved("CODEX_HOME", ".codex")


class Codex(Runtime):
    name = "codex"
    history_pattern = r"\.codex/(archived_)?sessions"
    has_checkup = True
    root = staticmethod(root)

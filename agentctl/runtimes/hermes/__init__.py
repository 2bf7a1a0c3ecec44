"""Hermes Agent."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agentctl.core.errors import Unreadable
from agentctl.core.files import read_text
from agentctl.core.home import Home
from agentctl.runtimes.protocol import Runtime

if TYPE_CHECKING:
    from agentctl.runtimes.hermes import authoring, calls, knowledge, moments, sessions, setup
    from agentctl.runtimes.moments import Moments
    from agentctl.runtimes.protocol import Parts
    from agentctl.runtimes.transcripts import LineSessions, StoredSessions

    _: Parts = (sessions, knowledge, setup, calls, authoring)
    _moments: Moments = moments
    _forms: tuple[LineSessions, StoredSessions] = (sessions, sessions)

SKILL_DIR_VARIABLE = "HERMES_SKILL_DIR"
# Hermes stores a session for each model call, and keeps this source out of its lists and searches.
OWN_SOURCE = "tool"
# The sessions that open with this are ours, and are not read.
OWN_QUERY = "Answer agentctl's message above, in the form that it asks."


def base(home: Home) -> Path:
    return home.runtime_home or home.moved("HERMES_HOME", ".hermes")


def root(home: Home) -> Path:
    """`hermes profile use NAME` moves everything to a folder of that profile's own."""
    folder = base(home)
    with suppress(OSError, Unreadable):
        profile = read_text(folder / "active_profile", 4096).strip().lower()
        if profile != "default" and re.fullmatch(r"[\w-]+", profile):
            return folder / "profiles" / profile
    return folder


class Hermes(Runtime):
    name = "hermes"
    history_pattern = r"\.hermes/state\.db|^session_search(\n|$)"
    has_moments = True
    has_checkup = True
    retention_setting = "sessions.retention_days"
    root = staticmethod(root)
    # Its own scheduler may run one prompt every few minutes, which would outvote all other work.
    mines_cron = False

    def is_present(self, home: Home) -> bool:
        return super().is_present(home) or bool(home.env.get(SKILL_DIR_VARIABLE))

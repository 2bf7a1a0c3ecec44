"""Hermes Agent."""

import re
from contextlib import suppress
from pathlib import Path

from agentctl.core.errors import Unreadable
from agentctl.core.files import read_text
from agentctl.core.home import Home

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

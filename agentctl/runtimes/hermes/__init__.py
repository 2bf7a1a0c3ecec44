"""Hermes Agent."""

import os
import re
from contextlib import suppress
from pathlib import Path

from agentctl.core.errors import Unreadable
from agentctl.core.files import list_folder, read_text
from agentctl.core.home import Home
from agentctl.core.problems import Problems

SKILL_DIR_VARIABLE = "HERMES_SKILL_DIR"
# The id of a session that its own scheduler started: the job's id, and the time.
CRON_SESSION = r"cron_(.+)_(\d{8}_\d{6})"
# Hermes stores a session for each model call, and keeps this source out of its lists and searches.
OWN_SOURCE = "tool"
# The sessions that open with this are ours, and are not read.
OWN_QUERY = "Answer agentctl's message above, in the form that it asks."


def base(home: Home) -> Path:
    folder = home.runtime_home or home.moved("HERMES_HOME", ".hermes")
    return default_profile(folder) if home.is_one_folder else folder


def root(home: Home) -> Path:
    return (home.is_one_folder and home.runtime_home) or active_profile(base(home))


def profiles(folder: Path, problems: Problems) -> list[Path]:
    """All of them, given any one. Hermes sets `HERMES_HOME` to the one that it runs in."""
    default = default_profile(folder)
    named = (entry.path for entry in list_folder(default / "profiles", problems))
    return [default, *map(Path, sorted(filter(os.path.isdir, named)))]


def default_profile(folder: Path) -> Path:
    return folder.parent.parent if folder.parent.name == "profiles" else folder


def active_profile(folder: Path) -> Path:
    """`hermes profile use NAME` moves everything to a folder of that profile's own."""
    with suppress(OSError, Unreadable):
        profile = read_text(folder / "active_profile", 4096).strip().lower()
        if profile != "default" and re.fullmatch(r"[\w-]+", profile):
            return folder / "profiles" / profile
    return folder

"""Each person's sessions and lessons have a folder of their own, so no reader can mix them up."""

from hashlib import sha256
from pathlib import Path

from agentctl.core.home import Home
from agentctl.runtimes.eve import data_folder
from agentctl.store.environment import setting_in_effect


def folder_name(speaker: str | None) -> str:
    """As in `agentctl.ts`. No session is kept under the name that None gets."""
    return sha256(speaker.encode()).hexdigest()[:32] if speaker else "no-owner"


def owners_name(home: Home) -> str:
    return folder_name(setting_in_effect(home, "owner"))


def lessons_folder(home: Home) -> Path:
    """A new owner starts with none, since a lesson may tell of the sessions that taught it."""
    return data_folder(home.path) / "lessons" / owners_name(home)

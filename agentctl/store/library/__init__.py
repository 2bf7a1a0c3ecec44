"""The library: skills and memories for a team, as the control host and each home keep them."""

from pathlib import Path

from agentctl.store.places import state_dir


def held_path(home: Path) -> Path:
    """A home's record of its copies. Most have none, and need not load its reader."""
    return state_dir(home) / "library.json"

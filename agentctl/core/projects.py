"""Which project a folder belongs to."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from agentctl.core.errors import Unreadable
from agentctl.core.files import read_text

Scope = Literal["project", "everywhere"]


def project_of(folder: str | Path) -> Path:
    """The git root, or else the folder itself. A worktree belongs to its main checkout."""
    folder = Path(os.path.realpath(folder))
    top = next((it for it in (folder, *folder.parents) if os.path.lexists(it / ".git")), folder)
    with suppress(OSError, Unreadable):
        private = top / read_text(top / ".git", 4096).removeprefix("gitdir:").strip()
        common = Path(os.path.realpath(private / read_text(private / "commondir", 4096).strip()))
        return common.parent if common.name == ".git" else common
    return top

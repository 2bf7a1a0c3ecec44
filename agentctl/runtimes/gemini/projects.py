"""Gemini keeps a folder for each project. Older versions name it by a hash, and note no path."""

import os
import re
from hashlib import sha256
from itertools import islice
from pathlib import Path

from agentctl.core.files import list_folder, read_bytes
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.gemini import root

_MAX_PATH_BYTES = 4096
_PATHS_TRIED = 50
_PATH = re.compile(rb'"(/[^"\\\0\n]{1,1000})"')


def project_stores(home: Home, problems: Problems) -> dict[str, str | None]:
    """By Gemini's folder for it, each project's path."""
    stores: dict[str, str | None] = {}
    for entry in list_folder(root(home) / "tmp", problems):
        stores[entry.path], note = None, f"{entry.path}/.project_root"
        with problems.reading(note):
            path = read_bytes(note, _MAX_PATH_BYTES).decode("utf-8-sig", "replace").strip()
            stores[entry.path] = path if path.startswith("/") and "\0" not in path else None
    known = {_hash(path): path for path in stores.values() if path}
    return {it: path or known.get(os.path.basename(it)) for it, path in stores.items()}


def folder_mentioned(opening: bytes, project_hash: str) -> str | None:
    """The folder with that hash, if a call names a path in it."""
    for found in islice(_PATH.finditer(opening), _PATHS_TRIED):
        path = Path(found[1].decode(errors="replace"))
        for folder in map(str, (path, *path.parents)):
            if _hash(folder) == project_hash:
                return folder
    return None


def _hash(path: str) -> str:
    return sha256(path.encode()).hexdigest()

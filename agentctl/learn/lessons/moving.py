"""Moving a folder, to another disk if need be, so that a move that was killed can be repeated."""

import errno
import os
import shutil
from pathlib import Path

from agentctl.core.writes import sync_folder


def move_folder(source: Path, target: Path) -> bool:
    """False, with nothing changed, if both are missing or something else is at `target`."""
    # Two levels down, where no runtime looks for a skill.
    scratch = target.parent / ".moving" / target.name
    shutil.rmtree(scratch.parent, ignore_errors=True)
    if not os.path.lexists(source):
        return os.path.lexists(target)
    if os.path.lexists(target):
        if is_left_over := _contents(source).items() <= _contents(target).items():
            shutil.rmtree(source)
        return is_left_over
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        try:
            shutil.copytree(source, scratch, symlinks=True)
            os.sync()
            scratch.rename(target)
        finally:
            shutil.rmtree(scratch.parent, ignore_errors=True)
        sync_folder(target.parent)
        shutil.rmtree(source)
    sync_folder(target.parent)
    return True


def _contents(folder: Path) -> dict[Path, bytes | Path]:
    return {
        path.relative_to(folder): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }

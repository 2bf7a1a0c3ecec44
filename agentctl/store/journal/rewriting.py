"""Taking text out of a file of lines that others may be appending to: erasing, and thinning."""

import fcntl
import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from agentctl.core.files import open_regular
from agentctl.core.writes import append_lines, replace_file, storing, sync_folder


def rewrite_lines(path: Path, rewritten: Callable[[bytes], bytes]) -> bool:
    """Whether any line changed. After a kill the file is the old one or the new."""
    path = Path(os.path.realpath(path))
    if not path.exists():
        return False
    scratch = path.with_name(f".{path.name}.erasing")
    with storing(path), open(open_regular(path)[0], "rb") as old:
        # Appenders wait for this lock, and then find that the path leads to another file.
        fcntl.flock(old, fcntl.LOCK_EX)
        if not os.fstat(old.fileno()).st_nlink:
            return rewrite_lines(path, rewritten)
        scratch.unlink(missing_ok=True)
        try:
            if not _copy(old, scratch, rewritten):
                return False
            os.replace(scratch, path)
        finally:
            scratch.unlink(missing_ok=True)
        sync_folder(path.parent)
        # What a program that takes no lock has added meanwhile.
        if late := b"".join(map(rewritten, old)):
            append_lines(path, late)
    return True


def rewrite_whole(path: Path, content: Callable[[], bytes]) -> None:
    """`content` reads the file while appenders wait."""
    with storing(path), open(open_regular(path)[0], "rb") as old:
        fcntl.flock(old, fcntl.LOCK_EX)
        # Another rewriter came first, and appenders no longer wait for this lock.
        if os.fstat(old.fileno()).st_nlink:
            replace_file(path, content())


def _copy(old: BinaryIO, scratch: Path, rewritten: Callable[[bytes], bytes]) -> bool:
    has_changed = False
    with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as new:
        for line in old:
            new.write(after := rewritten(line))
            has_changed |= after != line
        if has_changed:
            new.flush()
            os.fchmod(new.fileno(), stat.S_IMODE(os.fstat(old.fileno()).st_mode))
            os.fsync(new.fileno())
    return has_changed

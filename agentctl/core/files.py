"""Reading files that somebody else wrote: nothing blocks, and nothing is read without a limit."""

import os
import stat
from os import PathLike

from agentctl.core.errors import Unreadable
from agentctl.core.problems import Problems

MIB = 1 << 20
# A plain `open` would wait forever on a FIFO.
READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY

AnyPath = str | PathLike[str]


def is_path(word: str) -> bool:
    """Where a command takes a skill's name or a file."""
    return "/" in word or word in (".", "..", "~") or word.lower().endswith(".md")


def open_regular(
    path: AnyPath, flags: int = 0, folder: int | None = None
) -> tuple[int, os.stat_result]:
    descriptor = os.open(path, READ_FLAGS | flags, dir_fd=folder)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise Unreadable(
            f"cannot read {path}: it is not a regular file",
            hint="move it away; `ls -ld` shows what it is",
        )
    return descriptor, status


def read_bytes(path: AnyPath, limit: int, flags: int = 0) -> bytes:
    descriptor, status = open_regular(path, flags)
    # With a buffer's size given, `open` does not ask whether this is a terminal.
    with open(descriptor, "rb", buffering=4096) as file:
        if status.st_size > limit:
            raise too_large(path, limit)
        return file.read(status.st_size)


def too_large(path: AnyPath, limit: int) -> Unreadable:
    return Unreadable(
        f"cannot read {path}: it is larger than the limit of {limit / MIB:g} MiB",
        hint="read it with another tool, such as `less` or `rg`",
        code="too_large",
    )


def read_text(path: AnyPath, limit: int) -> str:
    """A UTF-8 file that a person may have edited, without its BOM and with `\\n` line ends."""
    return decode_text(read_bytes(path, limit), path)


def decode_text(content: bytes, path: AnyPath) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_utf8(path) from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def plain_bytes(content: bytes) -> bytes:
    """An editor's or git's line endings, or a byte order mark, are no edit."""
    return content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")


def not_utf8(path: AnyPath) -> Unreadable:
    return Unreadable(
        f"cannot read {path}: it is not UTF-8 text",
        hint="save it as UTF-8, for example with `iconv -t utf-8`",
        code="not_utf8",
    )


def list_folder(path: AnyPath, problems: Problems) -> list[os.DirEntry[str]]:
    """A folder's entries, in no order. A missing folder has none."""
    with problems.reading(path), os.scandir(path) as entries:
        return list(entries)
    return []

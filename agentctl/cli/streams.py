"""Standard output and standard error: always UTF-8, and never a way to command the terminal."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from agentctl.core.errors import AgentctlError
from agentctl.core.visible import escape as escape

STDOUT = 1
STDERR = 2

BOLD, DIM, RED, GREEN, YELLOW, CYAN, MATCH = "1", "2", "31", "32", "33", "36", "1;31"

# What `escape` spells out, in encoded JSON, which has C0 escaped. A fixed first byte scans fast.
_UNSAFE_IN_JSON = (
    rb"\x7f",
    rb"\xc2[\x80-\x9f]",
    rb"\xd8\x9c",
    rb"\xe2(?:\x80[\x8e\x8f\xa8-\xae]|\x81[\xa6-\xa9])",
)
_LINES_AT_ONCE = 1000


def escape_json(data: bytes) -> bytes:
    """The same JSON value, safe for a terminal at the end of the pipe."""
    for pattern in _UNSAFE_IN_JSON:
        if int(pattern[2:4], 16) in data:
            data = re.sub(pattern, lambda found: b"\\u%04x" % ord(found[0].decode()), data)
    return data


def has_colour(stream: int) -> bool:
    return os.isatty(stream) and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"


def paint(text: str, style: str, colour: bool) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if colour and style and text else text


def write(*chunks: bytes) -> None:
    try:
        with open(STDOUT, "wb", closefd=False) as stream:
            stream.writelines(chunks)
    except BrokenPipeError as error:
        raise ReaderLeft from error
    except OSError as error:
        raise CannotWrite(
            f"cannot write the output: {error.strerror}",
            hint="check its destination with `df -h`, or send it elsewhere",
        ) from error


def write_lines(lines: Iterable[str]) -> None:
    rest = iter(lines)
    while part := list(islice(rest, _LINES_AT_ONCE)):
        write("".join(f"{line}\n" for line in part).encode())


def write_stderr(data: bytes) -> None:
    # There is nowhere left to report this failure.
    with suppress(OSError), open(STDERR, "wb", closefd=False) as stream:
        stream.write(data)


def tell(label: str, message: str) -> None:
    """One line for a person, such as `error: ...`."""
    style = {"error": MATCH, "warning": YELLOW}.get(label, DIM)
    write_stderr(f"{paint(f'{label}:', style, has_colour(STDERR))} {escape(message)}\n".encode())


class ReaderLeft(Exception):
    """Standard output was closed by its reader. Any other broken pipe is a failure."""


class CannotWrite(AgentctlError):
    code = "cannot_write"

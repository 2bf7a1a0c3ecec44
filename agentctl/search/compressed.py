"""A transcript that its runtime has compressed with zstd, inflated in memory."""

import os

import zstandard

from agentctl.core.errors import Unreadable
from agentctl.core.files import MIB
from agentctl.core.problems import Problems

MAX_INFLATED = 512 * MIB
# No more than 64 MiB can come of this much, so the limit is met before memory runs out.
_PIECE = 2048

_decompressor = zstandard.ZstdDecompressor()


def inflate(path: str, descriptor: int, problems: Problems, enough: float) -> bytearray:
    """As much as can be had, or `enough`. A file that is damaged or too large is reported."""
    data, frame, is_in_frame = bytearray(), _decompressor.decompressobj(), False
    try:
        while piece := os.read(descriptor, _PIECE):
            problems.check_deadline()
            while piece:
                data += frame.decompress(piece)
                piece, is_in_frame = frame.unused_data, not frame.eof
                frame = frame if is_in_frame else _decompressor.decompressobj()
            if len(data) >= enough:
                return data
            if len(data) > MAX_INFLATED:
                cause = f"it holds more than the limit of {MAX_INFLATED // MIB} MiB"
                problems.error(_partly_read(path, cause, "too_large"))
                return data
    except zstandard.ZstdError as error:
        problems.error(_partly_read(path, str(error)))
        return data
    if is_in_frame:
        problems.error(_partly_read(path, "it is cut short"))
    return data


def _partly_read(path: str, cause: str, code: str | None = None) -> Unreadable:
    return Unreadable(
        f"cannot read all of {path}: {cause}",
        hint="`zstd -d --rm FILE` makes a plain file of it, or says what is wrong",
        code=code,
    )

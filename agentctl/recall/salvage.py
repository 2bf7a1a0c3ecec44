"""The rows that are still whole in a damaged index.

SQLite gives up at a bad header, or at a bad page on the way to good ones. So this looks at each
page by itself, as https://www.sqlite.org/fileformat2.html describes them.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_MAGIC = b"SQLite format 3\0"
_USUAL_PAGE_BYTES = 4096
_TABLE_LEAF = b"\x0d"
# By serial type, up to that of a float.
_NUMBER_BYTES = (0, 1, 2, 3, 4, 6, 8, 8)
_MAX_ROW_BYTES = 16 << 20


def rows_in(file: int) -> Iterator[list[Any]]:
    """Of every table. A row's values may be damaged still: the caller knows what they should be."""
    header = os.pread(file, 18, 0)
    size = int.from_bytes(header[16:]) if header.startswith(_MAGIC) else 0
    size = size if size >= 512 and size.bit_count() == 1 else _USUAL_PAGE_BYTES
    for start in range(size, os.fstat(file).st_size, size):
        if not (page := os.pread(file, size, start)).startswith(_TABLE_LEAF):
            continue
        cells = min(int.from_bytes(page[3:5]), size // 4)
        for pointer in range(8, 8 + 2 * cells, 2):
            with suppress(ValueError, IndexError, struct.error):
                at = int.from_bytes(page[pointer : pointer + 2])
                yield _values(_payload(file, size, page, at))


def _payload(file: int, size: int, page: bytes, at: int) -> bytes:
    length, at = _varint(page, at)
    _, at = _varint(page, at)
    most, least = size - 35, (size - 12) * 32 // 255 - 23
    if length <= most:
        return page[at : at + length]
    if length > _MAX_ROW_BYTES:
        raise ValueError("no row is that long")
    local = least + (length - least) % (size - 4)
    local = local if local <= most else least
    payload, link = bytearray(page[at : at + local]), page[at + local : at + local + 4]
    while len(payload) < length:
        number = int.from_bytes(link)
        if not number or len(overflow := os.pread(file, size, (number - 1) * size)) < size:
            raise ValueError("the rest of the row is gone")
        link = overflow[:4]
        payload += overflow[4:]
    return bytes(payload[:length])


def _values(record: bytes) -> list[Any]:
    start, at = _varint(record, 0)
    values: list[Any] = []
    end_of_types = start
    while at < end_of_types:
        kind, at = _varint(record, at)
        length = _NUMBER_BYTES[kind] if kind < 8 else max(0, kind - 12) // 2
        values.append(_value(kind, record[start : start + length]))
        start += length
    if start != len(record):
        raise ValueError("the values do not fill the row")
    return values


def _value(kind: int, data: bytes) -> Any:
    if kind >= 12:
        return data.decode() if kind % 2 else data
    if kind == 7:
        return struct.unpack(">d", data)[0]
    if kind in (8, 9):
        return kind - 8
    return int.from_bytes(data, signed=True) if kind else None


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | data[place] & 0x7F
        if data[place] < 0x80:
            return value, place + 1
    return value << 8 | data[at + 8], at + 9

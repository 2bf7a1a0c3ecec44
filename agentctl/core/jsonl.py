"""Getting records back out of a JSON Lines line that a strict decoder refuses."""

import re
from typing import NamedTuple

# Each false start may parse to the end of the line, so their number bounds the work.
MAX_FALSE_STARTS = 200


class Salvage(NamedTuple):
    records: list[bytes]
    # False when the line was only unusual: blank, after a BOM, or holding half an emoji.
    damaged: bool


def salvage(line: bytes) -> Salvage:
    """Every whole object on the line, each as valid UTF-8 JSON."""
    import json

    text = line.decode("utf-8-sig", "replace").strip()
    damaged = text.count("\ufffd") > line.count("\ufffd".encode())
    decoder = json.JSONDecoder(parse_constant=lambda _: None)
    opening = re.compile(r'\{\s*"')
    records: list[bytes] = []
    position = whole = false_starts = 0
    while false_starts < MAX_FALSE_STARTS and (start := opening.search(text, position)):
        try:
            record, position = decoder.raw_decode(text, start.start())
            records.append(valid_utf8(json.dumps(record, ensure_ascii=False)))
            whole += position - start.start()
        except (ValueError, RecursionError):
            position = start.start() + 1
            false_starts += 1
    return Salvage(records, damaged or len(records) > 1 or whole < len(text))


def valid_utf8(text: str) -> bytes:
    """Lone surrogates, from half an emoji or a file name that is not UTF-8, become U+FFFD."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return re.sub("[\ud800-\udfff]", "\ufffd", text).encode()

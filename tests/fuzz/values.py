"""Spoiling JSON by its structure: random bytes would rarely get past the decoder."""

import json
from contextlib import suppress

# It stands for a value that is nested too deep for `json` to write.
DEEP = "<deep>"
ODD = [None, True, 0, -1, 1.5, 1e308, 2**63 - 1, 10**30, "", " ", "\0", "\ud800", "²", [], {}]
ODD += ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "../..", "'", "{", "[1]", DEEP]


def value(data, depth=0):
    kind = data.ConsumeIntInRange(0, 5 if depth < 3 else 3)
    if kind < 3:
        return data.PickValueInList(ODD)
    if kind == 3:
        return data.ConsumeUnicode(data.ConsumeIntInRange(0, 24))
    if kind == 4:
        return [value(data, depth + 1)]
    return {data.PickValueInList(["type", "text", "content", "name"]): value(data, depth + 1)}


def spoiled(document, data):
    """In place, with up to three of its values changed or taken out."""
    for _ in range(data.ConsumeIntInRange(1, 3)):
        if places := list(_places(document)):
            holder, key = data.PickValueInList(places)
            if data.ConsumeIntInRange(0, 4):
                holder[key] = json.loads(json.dumps(value(data)))
            else:
                del holder[key]
    return document


def spoiled_json(text, data):
    if data.ConsumeIntInRange(0, 7) < 7:
        with suppress(json.JSONDecodeError):
            text = json.dumps(spoiled(json.loads(text), data), separators=(",", ":"))
            depth = data.PickValueInList([400, 900, 20_000])
            return text.replace(f'"{DEEP}"', '{"a":' * depth + "1" + "}" * depth).encode()
    start = data.ConsumeIntInRange(0, len(text))
    end = start + data.ConsumeIntInRange(0, 8)
    return text[:start] + data.ConsumeBytes(data.ConsumeIntInRange(0, 16)) + text[end:]


def _places(holder):
    if isinstance(holder, dict | list):
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            yield holder, key
            yield from _places(holder[key])

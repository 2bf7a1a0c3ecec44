"""Writing a YAML mapping back, with the comments and layout of the keys that have not changed."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import yaml

from agentctl.store.ledger.yaml_file import canonical, parse_mapping


def dumped(value: object) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=1000)


def edited(text: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    """`before` is what `text` means. The result is only right for a file in block style."""
    lines = (text.rstrip("\n") + "\n").split("\n")
    starts = {line - 1: canonical(key) for key, line in parse_mapping(text, "").lines.items()}
    pieces = lines[: min(starts, default=len(lines) - 1)]
    for start, end in pairwise([*sorted(starts), len(lines) - 1]):
        key = starts[start]
        if key in after and after[key] == before.get(key):
            pieces += lines[start:end]
            continue
        last = end
        # Comments below a value are about the next key.
        while last > start + 1 and lines[last - 1][:1] in ("", "#"):
            last -= 1
        pieces += dumped({key: after[key]}).split("\n")[:-1] if key in after else []
        pieces += lines[last:end]
    added = {key: value for key, value in after.items() if key not in starts.values()}
    return "".join(f"{line}\n" for line in pieces) + (dumped(added) if added else "")

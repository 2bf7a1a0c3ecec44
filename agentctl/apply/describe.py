"""A planned change, as the lines that it takes out and puts in."""

import json
import os
from collections.abc import Iterator
from difflib import SequenceMatcher

from agentctl.apply.plan import PlannedChange
from agentctl.apply.result import Change
from agentctl.core.redaction import redact


def describe(agent: str, change: PlannedChange) -> Change:
    path, old, new = change
    is_json = bool(path and path.suffix == ".json")
    before, after = (_lines(content, is_json) for content in (old, new))
    return Change(
        agent=agent,
        action="create" if old is None else "delete" if new is None else "update",
        target=os.fsencode(path or "crontab").decode(errors="replace"),
        diff=differences(before, after),
    )


def differences(before: list[str], after: list[str]) -> list[str]:
    """With no context: the lines around ours are the agent's own, and may hold its keys."""
    lines = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal":
            lines += [f"-{line}" for line in before[start:end]]
            lines += [f"+{line}" for line in after[new_start:new_end]]
    return [redact(line.encode(errors="backslashreplace").decode()) for line in lines]


def leaves(value: object, key: str = "") -> Iterator[str]:
    """A line for each value, so that layout and commas make no difference."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from leaves(each, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        for each in value:
            yield from leaves(each, key)
    elif value is not None:
        yield f"{key}: {json.dumps(value, ensure_ascii=False)}"


def _lines(content: bytes | None, is_json: bool) -> list[str]:
    if not content:
        return []
    text = content.decode("utf-8-sig", errors="replace")
    try:
        return list(leaves(json.loads(text))) if is_json else text.splitlines()
    except (ValueError, RecursionError):
        return text.splitlines()

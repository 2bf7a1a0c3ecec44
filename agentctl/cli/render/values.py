"""Short forms of times, ids, paths and sizes."""

import os
import re
from collections.abc import Iterable
from datetime import datetime
from itertools import pairwise

_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-(?P<version>[0-9a-f])[0-9a-f]{3}-[0-9a-f-]{17}")


def local_time(timestamp: object, pattern: str = "") -> str:
    """In the caller's zone: day and time in this year, and the date in any other."""
    if not isinstance(timestamp, str):
        return ""
    try:
        moment = datetime.fromisoformat(timestamp).astimezone()
    except (ValueError, OverflowError):
        return timestamp
    this_year = moment.year == datetime.now().astimezone().year
    return moment.strftime(pattern or ("%b %d %H:%M" if this_year else "%Y-%m-%d"))


def short_ids(ids: Iterable[str | None]) -> list[str]:
    """Each session id's start: enough to tell it from these, and from sessions not listed."""
    given = [each or "" for each in ids]
    length = {each: _telling_length(each) for each in given}
    for pair in pairwise(sorted(length)):
        shared = len(os.path.commonprefix(pair))  # noqa: RUF071 (these are not paths)
        for each in pair:
            length[each] = max(length[each], shared + 1)
    return [each[: length[each]] for each in given]


def short_event_ids(ids: Iterable[str]) -> list[str]:
    """Each record's id cut as a session's is, with the block's number unless it is the first."""
    parts = [each.partition(":") for each in ids]
    records = short_ids(record for record, _, _ in parts)
    return [
        record if block == "0" else record + colon + block
        for record, (_, colon, block) in zip(records, parts, strict=True)
    ]


def _telling_length(session_id: str) -> int:
    if not (uuid := _UUID.fullmatch(session_id)):
        return len(session_id)
    # Version 7 starts with the time, and takes two groups to reach the millisecond.
    return 13 if uuid["version"] == "7" else 8


def short_path(path: str | None) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return f"~{path[len(home) :]}" if path and path.startswith(f"{home}/") else path or ""


def short_size(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 999.5:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"

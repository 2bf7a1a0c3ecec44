"""The short form of an id whose start would be too long for a table."""

import re
from collections.abc import Collection
from zlib import crc32

LONGEST_SHOWN = 24
# In place of an id: the latest session.
LAST = "last"


def abridged(full_id: str) -> str:
    """Its start and a checksum, in characters that need no quoting."""
    name = full_id.lower()
    start = re.sub("[^a-z0-9_-]", "_", name[:8]).lstrip("-") or "_"
    return f"{start}~{crc32(name.encode(errors='replace')):08x}"


def stands_for(short: str, full_id: str) -> bool:
    """Both are in lower case."""
    return full_id.startswith(short) or ("~" in short and short == abridged(full_id))


def meant_by(start: str, known: Collection[str]) -> set[str]:
    """A whole id means only itself, though it may start another."""
    wanted = start.strip().lower()
    found = {it for it in known if it.lower() == wanted}
    return found or {it for it in known if wanted and stands_for(wanted, it.lower())}


def is_chosen_by(short: str, full_id: str) -> bool:
    """`short` is in lower case. A start that reaches into a secret chooses nothing, or a secret in
    a file's name could be guessed a character at a time."""
    if not stands_for(short, name := full_id.lower()):
        return False
    from agentctl.core.redaction import redact

    return short == name or stands_for(short, redact(full_id).lower())

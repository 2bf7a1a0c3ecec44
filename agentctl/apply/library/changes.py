"""How an action is told: one change for a copy, in few lines however large the copy is."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from agentctl.apply.library.plan import Action
from agentctl.apply.result import Change, differences
from agentctl.core.errors import AgentctlError
from agentctl.core.files import read_bytes
from agentctl.runtimes import RUNTIMES
from agentctl.store.library.content import short

MOST_LINES = 40
_MOST_COMPARED_BYTES = 32 * 1024
_MOST_LINE_CHARS = 200


def described(agent: str, action: Action, with_text: bool) -> Change:
    """`with_text` reads what is to be replaced, so it is for a plan that is not carried out."""
    held = action.held
    versions = {"-": action.before, "+": held.version if action.files else None}
    heading = [
        f"{sign}library {held.kind} {held.name}, version {short(version)}"
        for sign, version in versions.items()
        if version and not (sign == "-" and version == versions["+"])
    ]
    lines = list(islice(_lines(action, with_text), MOST_LINES + 1))
    if len(lines) > MOST_LINES:
        lines[MOST_LINES:] = [f"{lines[MOST_LINES][0]}(and more)"]
    stays = action.shares_file or (action.found and action.files)
    return Change(
        agent=agent,
        action="update" if stays else "create" if action.files else "delete",
        target=os.fsencode(held.path).decode(errors="replace"),
        diff=[*heading, *lines],
    )


def _lines(action: Action, with_text: bool) -> Iterator[str]:
    """The files, and then the text of those that change."""
    held, found, files = action.held, action.found, action.files
    changed = [name for name in sorted(files) if found.get(name) != held.files[name]]
    if held.kind == "skill":
        yield from (f"-{name}" for name in sorted(found.keys() - files.keys()))
        yield from (f"+{name} ({len(files[name].content):,} bytes)" for name in changed)
    if files and found == held.files and action.before == held.version:
        yield "+(its modes and folders)" if held.kind == "skill" else "+(its line in the index)"
    for name in changed if with_text else ():
        before = _text_now(action, name) if name in found else b""
        after = files[name].content
        if (
            before is not None
            and len(after) <= _MOST_COMPARED_BYTES
            and b"\0" not in before + after
        ):
            old, new = (it.decode(errors="replace").splitlines() for it in (before, after))
            label = f"{name}: " if len(files) > 1 else ""
            yield from (f"{it[0]}{label}{it[1:_MOST_LINE_CHARS]}" for it in differences(old, new))


def _text_now(action: Action, name: str) -> bytes | None:
    held, path = action.held, Path(action.held.path)
    with suppress(OSError, AgentctlError):
        if held.kind == "skill":
            return read_bytes(path.parent / name, _MOST_COMPARED_BYTES)
        note = RUNTIMES[held.runtime].authoring.note_at(path, held.name) or ""
        return note.rstrip().encode(errors="replace")
    return None

"""The skill that leads a session to the dream-cycle's MCP tools. It comes and goes with the server.

Its file holds a digest of itself. So any release knows an unedited copy, even with no record.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from agentctl.apply.desired import Desired
from agentctl.apply.plan import PlannedChange
from agentctl.core.errors import Unreadable
from agentctl.core.files import MIB, plain_bytes, read_bytes
from agentctl.core.home import Home
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.knowledge import SHIPPED_SKILL, SKILL_FILE, has_added_files
from agentctl.store.applied import read_record

_STAMP = b"metadata:\n  agentctl_shipped: v1-%s\n"
_STAMPED = re.compile(_STAMP % rb"[0-9a-f]{16}")


def plan_skill(desired: Desired, home: Home) -> Iterator[PlannedChange]:
    wanted = {(it.runtime, Path(it.root)): False for it in read_record(home.path)}
    wanted |= {
        it: bool(ours.server and ours.server.command) for it, ours in desired.integrations.items()
    }
    # Two runtimes may share a folder of skills through a link.
    paths: dict[Path, bool] = {}
    for (name, root), is_wanted in wanted.items():
        if runtime := RUNTIMES.get(name):
            # A variable of this shell must not move it out of a later apply's reach.
            folder = runtime.authoring.skills_folder(runtime.in_folder(replace(home, env={}), root))
            path = Path(os.path.realpath(folder), SHIPPED_SKILL, SKILL_FILE)
            paths[path] = is_wanted or paths.get(path, False)
    for path, is_wanted in paths.items():
        # What cannot be read may be a person's.
        with suppress(OSError, Unreadable):
            before = read_bytes(path, MIB) if os.path.lexists(path) else None
            after = _stamped(Path(__file__).with_suffix(".md").read_bytes()) if is_wanted else None
            if (before and plain_bytes(before)) != after and not _is_a_persons(path, before):
                yield PlannedChange(path, before, after)


def _is_a_persons(path: Path, content: bytes | None) -> bool:
    if path.is_symlink() or path.parent.is_symlink():
        return True
    if os.path.lexists(path.parent) and has_added_files(path):
        return True
    if content is None:
        return False
    bare, stamps = _STAMPED.subn(b"", plain_bytes(content), 1)
    return not stamps or _stamped(bare) != plain_bytes(content)


def _stamped(text: bytes) -> bytes:
    stamp = _STAMP % sha256(text).hexdigest()[:16].encode()
    return text.replace(b"\n---\n", b"\n" + stamp + b"---\n", 1)

"""What every worker of an apply would load for itself. The forkserver does it once instead."""

import io
from functools import cache

from dotenv.parser import parse_stream

import agentctl.apply.worker
import agentctl.store.ledger.entries
import agentctl.store.ledger.yaml_file  # noqa: F401
from agentctl.runtimes import RUNTIMES


@cache
def warm_up(runtime: str | None) -> None:
    """It runs as root, so it only imports and compiles."""
    list(parse_stream(io.StringIO(b"A='b'\n".decode("utf-8-sig"))))
    if (found := RUNTIMES.get(runtime or "")) and not found.is_read_only:
        _ = found.setup, found.rulebook, found.access, found.authoring, found.knowledge

"""The process that reads one agent's home, as that agent's user: a call in, a reply out."""

import os
from importlib import import_module
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.redaction import redact
from agentctl.fleet import wire
from agentctl.fleet.confine import MAX_MEMORY, check_dropped, confine
from agentctl.fleet.local import answer_here
from agentctl.store.ledger.roster import Member
from agentctl.verbs.table import make_query


class _Task(Struct):
    uid: int
    member: Member
    query: dict[str, Any]


class _Call(Struct):
    parameters: _Task


def serve(message: bytes) -> bytes:
    task = msgspec.json.decode(message.removesuffix(wire.END), type=_Call).parameters
    check_dropped(task.uid)
    try:
        query = make_query(task.query.pop("verb"), task.query)
        confine(query.timeout)
        return wire.reply(answer_here(task.member, Home.of_caller(), query))
    except AgentctlError as error:
        return wire.failure(error)
    except MemoryError:
        return wire.failure(
            AgentctlError(
                f"the query needs more than the limit of {MAX_MEMORY >> 20} MiB of memory",
                hint="narrow it with --since or --limit",
                code="too_large",
            )
        )


def prepare() -> None:
    """Do once, before any fork, what every worker would do."""
    for module in ("ctypes", "agentctl.runtimes"):
        import_module(module)
    redact("Some plain words")
    msgspec.json.Decoder(_Call)


def main() -> None:
    # A fork could get by on what is loaded, and then fail only for some queries.
    for path in (__file__, os.__file__):
        if not os.access(path, os.R_OK):
            raise ImportError(f"No module named {path} can be read")
    with open(0, "rb", closefd=False) as source, open(1, "wb", closefd=False) as sink:
        sink.write(serve(source.read()))

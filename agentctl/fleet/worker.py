"""The process that reads one agent's home, as that agent's user: a call in, a reply out."""

import gc
import os
import sys
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.fleet import wire
from agentctl.fleet.confine import MAX_MEMORY, check_dropped, confine
from agentctl.fleet.local import answer_here
from agentctl.store.roster import Member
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


if __name__ == "__main__":
    gc.set_threshold(100_000)
    sys.stdout.buffer.write(serve(sys.stdin.buffer.read()))
    sys.stdout.buffer.flush()
    # Taking the interpreter apart costs milliseconds, once for each agent.
    os._exit(0)

"""The workers that write: each performs one operation in one home, as that agent's user."""

import os
from functools import partial

import msgspec

from agentctl.fleet import wire
from agentctl.fleet.forkserver import TICK, Envelope, Handler, serve
from agentctl.operations.base import Watcher
from agentctl.operations.table import OPERATIONS, Apply


def _perform(name: str, envelope: Envelope) -> bytes:
    operation = msgspec.json.decode(envelope.request, type=OPERATIONS[name])
    watcher = Watcher(on_model_call=partial(os.write, 1, TICK))
    return wire.reply(operation.run(envelope.member, watcher))


def _load(name: str) -> Handler:
    if OPERATIONS[name] is Apply:
        # The one that a single command asks of many homes.
        import agentctl.apply.worker  # noqa: F401
    return partial(_perform, name)


if __name__ == "__main__":
    serve(_load)

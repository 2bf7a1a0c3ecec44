"""The workers that write: each performs one operation in one home, as that agent's user."""

import os
from functools import partial

import msgspec

from agentctl.fleet import wire
from agentctl.fleet.forkserver import TICK, Envelope, Fork, Handler, serve
from agentctl.operations.base import Watcher
from agentctl.operations.table import OPERATIONS, Apply


def _perform(name: str, envelope: Envelope) -> bytes:
    operation = msgspec.json.decode(envelope.request, type=OPERATIONS[name])
    watcher = Watcher(on_model_call=partial(os.write, 1, TICK))
    return wire.reply(operation.run(envelope.member, watcher))


def _load(fork: Fork) -> Handler:
    if OPERATIONS[fork.name] is Apply:
        # The one that a single command asks of many homes.
        from agentctl.apply.warm import warm_up

        warm_up(fork.runtime)
    return partial(_perform, fork.name)


if __name__ == "__main__":
    serve(_load)

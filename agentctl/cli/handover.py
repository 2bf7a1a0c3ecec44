"""`handover`: where the control host's operations arrive."""

import os
import sys
from threading import Event, Thread

import typer

from agentctl.cli.commands import Printing
from agentctl.cli.streams import CannotWrite, ReaderLeft, write
from agentctl.core.errors import EXIT_FAILED
from agentctl.operations.base import Watcher
from agentctl.operations.handover import MAX_BYTES, MODEL_CALL, PULSE, take_over

app = typer.Typer()

_SECONDS_A_PULSE = 1


class _Answering(Printing):
    prints_document = True


@app.command(cls=_Answering)
def handover() -> None:
    """Carry out the control host's changes to this host's agents, read from standard input.

    The control host runs this over SSH, for `curate`, `dream`, `pause` and the like.

    $ sudo agentctl handover < handover.json
    """
    data, ended = sys.stdin.buffer.read(MAX_BYTES + 1), Event()
    pulse = Thread(target=_keep_in_touch, args=[ended], daemon=True)
    pulse.start()
    try:
        answer = take_over(data, Watcher(on_model_call=lambda: _send(MODEL_CALL)))
    finally:
        ended.set()
        pulse.join()
    write(b"\n", answer, b"\n")


def _keep_in_touch(ended: Event) -> None:
    _send(PULSE)
    while not ended.wait(_SECONDS_A_PULSE):
        _send(PULSE)


def _send(sign: bytes) -> None:
    """With no terminal, sshd sends no signal when the operator leaves. Only a write tells."""
    try:
        write(sign)
    except (ReaderLeft, CannotWrite):
        # The workers end with this process, as they do at Ctrl-C.
        os._exit(EXIT_FAILED)

"""A progress bar on standard error, for work that turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import typer

_QUIET_SECONDS = 0.5


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Call it with what is being done, how much is done, and how much there is."""
    shown_from = time.monotonic() + _QUIET_SECONDS
    bars: dict[str, Any] = {}

    def show(label: str, done: int, total: int) -> None:
        if label not in bars:
            if time.monotonic() < shown_from or done == total or not sys.stderr.isatty():
                return
            stack.close()
            bar = typer.progressbar(length=total, label=label, file=sys.stderr)
            bars[label] = stack.enter_context(bar)
        bars[label].update(done - bars[label].pos)

    with ExitStack() as stack:
        yield show

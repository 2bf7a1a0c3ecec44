"""Settings on reads in progress, so that one caller or one stuck agent cannot starve the rest.

No limit is shared between callers, so none can use up another's.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from agentctl.core.errors import TimedOut

WORKERS_FOR_A_CALLER = 16
WORKERS_FOR_ONE_TARGET = 4


class Slots:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._taken: Counter[tuple[str, str | None]] = Counter()

    @contextmanager
    def hold(self, caller: str, agent: str, deadline: float) -> Iterator[None]:
        mine = Counter([(caller, None), (caller, agent)])

        def is_free() -> bool:
            return (
                self._taken[caller, None] < WORKERS_FOR_A_CALLER
                and self._taken[caller, agent] < WORKERS_FOR_ONE_TARGET
            )

        with self._changed:
            if not self._changed.wait_for(is_free, deadline - time.monotonic()):
                raise TimedOut(
                    "your earlier queries were still running when the time ran out",
                    hint="try again, or allow it more time with --timeout",
                )
            self._taken += mine
        try:
            yield
        finally:
            with self._changed:
                self._taken -= mine
                self._changed.notify_all()

"""How many connections each user may hold, and how fast it may make them."""

import threading
import time
from dataclasses import dataclass, field

from agentctl.core.errors import AgentctlError

# Those who may read others are trusted with more: the rest have little reason to call at all.
TRUSTED_CONNECTIONS = 128
OTHER_CONNECTIONS = 8
OTHER_BURST = 200
OTHER_A_SECOND = 2
_SECONDS_BETWEEN_REPORTS = 10


class Busy(AgentctlError):
    code = "busy"

    def __init__(self, cause: str, is_news: bool) -> None:
        super().__init__(cause, hint="wait for your earlier queries, then try again")
        # Logging each one would let a flood fill the disk.
        self.is_news = is_news


@dataclass
class _Use:
    is_trusted: bool = False
    connections: int = 0
    credit: float = OTHER_BURST
    credited_at: float = field(default_factory=time.monotonic)
    reported_at: float = float("-inf")

    @property
    def is_idle(self) -> bool:
        return not self.connections and time.monotonic() - self.credited_at > 1


class Admission:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._uses: dict[int, _Use] = {}

    def needs_look_up(self, uid: int) -> bool:
        """Whether to learn a user's trust first. In a flood, what is known already must do."""
        return uid not in self._uses or self._uses[uid].is_idle

    def set_trust(self, uid: int, is_trusted: bool) -> None:
        """Only the limits go by this. Access is decided anew for each request."""
        with self._lock:
            self._uses.setdefault(uid, _Use()).is_trusted = is_trusted

    def enter(self, uid: int) -> None:
        with self._lock:
            use, now = self._uses.setdefault(uid, _Use()), time.monotonic()
            use.credit = min(OTHER_BURST, use.credit + (now - use.credited_at) * OTHER_A_SECOND)
            use.credited_at = now
            most = TRUSTED_CONNECTIONS if use.is_trusted else OTHER_CONNECTIONS
            if use.connections >= most:
                cause = f"uid {uid} already has the limit of {most} connections to agentd"
            elif use.credit < 1 and not use.is_trusted:
                cause = f"uid {uid} is over the limit of {OTHER_A_SECOND} requests a second"
            else:
                use.connections += 1
                use.credit = max(0, use.credit - 1)
                return
            is_news = now - use.reported_at > _SECONDS_BETWEEN_REPORTS
            use.reported_at = now if is_news else use.reported_at
        raise Busy(cause, is_news)

    def leave(self, uid: int) -> None:
        with self._lock:
            self._uses[uid].connections -= 1

"""The brake: whether the loop may act in a home, and when it could not.

An agent's own pauses are recorded in its home. Root's are beside the ledger, under the agent's
login, so that they outlast its entry.
"""

import fcntl
import os
import pwd
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec import Struct

from agentctl.core.errors import AgentctlError, Unreadable
from agentctl.core.files import MIB, read_bytes
from agentctl.core.times import from_epoch, now, recorded_time, to_epoch
from agentctl.core.versions import NewerSchema, schema_in
from agentctl.core.writes import storing
from agentctl.store.places import SYSTEM_CONFIG, config_dir, state_dir

SCHEMA = 1
# Shared by all who act outside the lock `writes`. `pause` takes it alone, to see them gone.
ACTING_LOCK = "acting"


class Pause(Struct, frozen=True, kw_only=True):
    # None where the record cannot be read.
    by: str | None
    at: str
    reason: str | None = None
    as_root: bool = False
    until: str | None = None


class Record(Struct, frozen=True, kw_only=True):
    schema: int
    pauses: tuple[Pause, ...]
    # In a home: a moved ledger that root has paused it from, which a hook may not be told of.
    ledger: str | None = None

    @property
    def current(self) -> Pause | None:
        return next((it for it in self.pauses if not it.until), None)


class Paused(AgentctlError):
    """It ends the whole run, and is no failure of the model or of the loop."""

    code = "paused"

    def __init__(self, pause: Pause) -> None:
        super().__init__(
            described(pause.by, pause.at, pause.reason),
            hint="only root can end that, with `sudo agentctl unpause AGENT`"
            if pause.as_root
            else "a person can end that with `agentctl unpause self`",
        )


def described(by: str | None, at: str, reason: str | None) -> str:
    who = f" by {by} since {at[:10]} {at[11:16]} UTC" if by else ""
    return f"learning is paused{who}" + (f": {reason}" if reason else "")


def current_pause(home: Path) -> Pause | None:
    """For a process of the agent's user. Root's comes before the agent's own."""
    return next(filter(None, (record.current for record in _records(home))), None)


def check_not_paused(home: Path) -> None:
    if pause := current_pause(home):
        raise Paused(pause)


@contextmanager
def acting(home: Path) -> Iterator[None]:
    """Raises Paused. Otherwise `pause` waits for the block, so a long one must check again."""
    path = state_dir(home) / "locks" / ACTING_LOCK
    with storing(path):
        state_dir(home).mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        check_not_paused(home)
        yield
    finally:
        # Closing is not enough while a fork has a copy of the descriptor.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def all_pauses(home: Path) -> list[Pause]:
    return [pause for record in _records(home) for pause in record.pauses]


def seconds_paused(pauses: Sequence[Pause], start: str, end: str) -> float:
    """Between two times. Root's pause and the agent's own may overlap."""
    seconds = 0.0
    for pause in sorted(pauses, key=lambda pause: pause.at):
        if (start := max(start, pause.at)) < (until := min(end, pause.until or end)):
            seconds += to_epoch(until) - to_epoch(start)
            start = until
    return seconds


def own_path(home: Path) -> Path:
    return state_dir(home) / "pauses.json"


def roots_path(ledger: Path, login: str) -> Path:
    return ledger / "pauses" / f"{quote(login, safe='')}.json"


def read_record(path: Path) -> Record:
    """Raises Unreadable or NewerSchema."""
    try:
        data = read_bytes(path, 16 * MIB)
        if (found := schema_in(data)) > SCHEMA:
            raise NewerSchema(path, found, SCHEMA)
        record = msgspec.json.decode(data, type=Record)
        times = (at for it in record.pauses for at in (it.at, it.until or it.at))
        if any(recorded_time(at) != at for at in times):
            raise ValueError("a time is not in its form")
        return record
    except (FileNotFoundError, NotADirectoryError) as error:
        if os.path.islink(path):
            raise Unreadable.because(path, error) from error
        return Record(schema=SCHEMA, pauses=())
    except OSError as error:
        raise Unreadable.because(path, error) from error
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Unreadable(f"cannot read {path}: {error}", hint="`unpause` replaces it") from error


def record_at(path: Path, as_root: bool) -> Record:
    """One that cannot be read stands for a pause, since its last change."""
    try:
        return read_record(path)
    except AgentctlError as error:
        at = now()
        with suppress(OSError):
            at = from_epoch(path.lstat().st_mtime)
        pause = Pause(by=None, at=at, reason=error.message, as_root=as_root)
        return Record(schema=SCHEMA, pauses=(pause,))


def _records(home: Path) -> list[Record]:
    """No variable takes the system's folder out of this, or changes whose record is read."""
    own = record_at(own_path(home), as_root=False)
    try:
        login = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return [own]
    # Root cannot be an agent.
    ledgers = [SYSTEM_CONFIG, config_dir(), Path(own.ledger or SYSTEM_CONFIG)] * bool(os.geteuid())
    return [*(record_at(roots_path(it, login), as_root=True) for it in dict.fromkeys(ledgers)), own]

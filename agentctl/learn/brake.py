"""Beginning and ending a pause. `store/pauses.py` is how the loop comes to know of one."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from agentctl.core.errors import Denied, Unreadable
from agentctl.core.locks import hold, locked
from agentctl.core.times import now
from agentctl.core.versions import NewerSchema
from agentctl.core.writes import replace_file, storing
from agentctl.store.pauses import (
    ACTING_LOCK,
    Pause,
    Paused,
    Record,
    current_pause,
    own_path,
    read_record,
    record_at,
    roots_path,
)
from agentctl.store.places import SYSTEM_CONFIG, config_dir

SECONDS_TO_WAIT = 20


def pause_home(home: Path, pause: Pause) -> Pause | None:
    """Returns once nothing that began earlier can still write. Root has made its own record."""
    if not pause.as_root:
        with locked(home, "pauses", SECONDS_TO_WAIT):
            _record(own_path(home), pause, as_root=False)
    elif config_dir() != SYSTEM_CONFIG:
        with locked(home, "pauses", SECONDS_TO_WAIT):
            _note_the_ledger(own_path(home))
    for name in (ACTING_LOCK, "writes"):
        locked(home, name, SECONDS_TO_WAIT).close()
    return current_pause(home)


def unpause_home(home: Path, keeps_own: bool) -> Pause | None:
    """Gives the pause that is left."""
    pause = current_pause(home)
    if pause and pause.as_root:
        refusal = Paused(pause)
        raise Denied(refusal.message, hint=refusal.hint)
    if pause and not keeps_own:
        with locked(home, "pauses", SECONDS_TO_WAIT):
            _record(own_path(home), None, as_root=False)
    return current_pause(home)


def record_as_root(login: str, pause: Pause | None) -> None:
    """None ends it."""
    path = roots_path(config_dir(), login)
    # By this host's clock, which is the one that it is compared with.
    pause = pause and replace(pause, at=now())
    with storing(path):
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Whatever the umask: an agent that cannot look in counts as paused.
            path.parent.chmod(0o755)
        with hold(path.parent / ".lock", SECONDS_TO_WAIT):
            _record(path, pause, as_root=True)


def _record(path: Path, pause: Pause | None, as_root: bool) -> None:
    if newer := _newer(path):
        if pause:
            # It counts as one as it is.
            return
        raise newer
    record = record_at(path, as_root)
    old = record.current
    is_repeated = pause and old and old.by and pause.reason in (None, old.reason)
    if is_repeated or not (pause or old):
        return
    ended = (it if it.until else replace(it, until=now()) for it in record.pauses)
    _write(path, replace(record, pauses=(*ended, *([pause] if pause else []))), as_root)


def _note_the_ledger(path: Path) -> None:
    record = record_at(path, as_root=False)
    if record.ledger != str(config_dir()) and not _newer(path):
        _write(path, replace(record, ledger=str(config_dir())), as_root=False)


def _newer(path: Path) -> NewerSchema | None:
    try:
        read_record(path)
    except NewerSchema as error:
        return error
    except Unreadable:
        pass
    return None


def _write(path: Path, record: Record, as_root: bool) -> None:
    mode = 0o644 if as_root else 0o600
    replace_file(path, msgspec.json.encode(record) + b"\n", mode)
    with storing(path):
        # Its mode may be why it could not be read.
        path.chmod(mode)

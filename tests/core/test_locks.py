import os
import stat
from concurrent.futures import ThreadPoolExecutor
from threading import Timer

import pytest
from filelock import FileLock, Timeout

from agentctl.core.locks import Locked, hold, locked
from agentctl.core.writes import CannotStore


def is_free(path):
    """As 0.1.0 would find it, which took these locks with filelock."""
    try:
        with FileLock(path, timeout=0):
            return True
    except Timeout:
        return False


def test_a_lock_excludes_the_first_release_and_is_excluded_by_it(tmp_path):
    path = tmp_path / ".local/state/agentctl/locks/dream"
    with locked(tmp_path, "dream"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert not is_free(path)
    with FileLock(path, timeout=0), pytest.raises(Locked, match="locks/dream"):
        locked(tmp_path, "dream", wait=0.03)


def test_only_the_thread_that_holds_a_lock_takes_it_again(tmp_path):
    path = tmp_path / "lock"
    for _ in range(2):
        with hold(path, 0), ThreadPoolExecutor(1) as other:
            with hold(path, 0):
                pass
            assert not is_free(path)
            assert isinstance(other.submit(hold, path, 0).exception(), Locked)
        assert is_free(path)


def test_a_lock_is_waited_for(tmp_path):
    theirs = FileLock(tmp_path / "lock", thread_local=False)
    theirs.acquire()
    Timer(0.05, theirs.release).start()
    with hold(tmp_path / "lock", 60):
        assert not is_free(tmp_path / "lock")


def test_a_fork_neither_holds_its_parents_lock_nor_keeps_it(tmp_path):
    path, (waiting, go) = tmp_path / "lock", os.pipe()
    told, tell = os.pipe()
    with hold(path, 0):
        if not (child := os.fork()):
            try:
                hold(path, 0)
            except Locked:
                os.write(tell, b"refused")
                os.read(waiting, 1)
            finally:
                os._exit(0)
        os.close(tell)
        answer = os.read(told, 7)
    was_freed = is_free(path)
    os.write(go, b".")
    os.waitpid(child, 0)
    for descriptor in (waiting, go, told):
        os.close(descriptor)
    assert (answer, was_freed) == (b"refused", True)


def test_a_link_is_not_followed(tmp_path):
    folder = tmp_path / ".local/state/agentctl/locks"
    folder.mkdir(parents=True)
    (folder / "dream").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(CannotStore):
        locked(tmp_path, "dream")
    assert not (tmp_path / "elsewhere").exists()

"""A scan's forks end with their caller, and a scan says so if it loses one."""

import os
import signal
import subprocess
import sys

import pytest

from agentctl.core.problems import Problems
from agentctl.search import ahead, parallel

TWO_PROCESSES = """
import os, signal, time
from agentctl.core.problems import Problems
from agentctl.search import parallel

parallel.usable_cores, caller = lambda: 2, os.getpid()

def share_out(work):
    return parallel.share_out(range(100), 1 << 30, work, Problems("self"))
"""
KILLED = """
reader, writer = os.pipe()

def work(drawn):
    if os.getpid() == caller:
        os.read(reader, 1)
        os.kill(caller, signal.SIGKILL)
    for task in drawn:
        print(task, flush=True)
        os.write(writer, b".")
        while os.getppid() == caller:
            time.sleep(0.01)

share_out(work)
"""
# The signal comes as `fork` returns.
INTERRUPTED = """
fork = os.fork

def fork_and_interrupt():
    if not (pid := fork()):
        os.kill(os.getpid(), signal.SIGINT)
    return pid

os.fork = fork_and_interrupt
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    share_out(list)
finally:
    print("caller" if os.getpid() == caller else "fork", flush=True)
"""


def printed(script):
    command = [sys.executable, "-c", TWO_PROCESSES + script]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120).stdout.split()


@pytest.fixture
def two_cores(monkeypatch):
    for module in (ahead, parallel):
        monkeypatch.setattr(module, "usable_cores", lambda: 2)


def test_a_fork_draws_no_more_once_its_caller_is_killed():
    assert printed(KILLED) == ["0"]


def test_a_fork_that_is_interrupted_at_once_runs_none_of_its_callers_code():
    assert printed(INTERRUPTED) == ["caller"]


def test_a_fork_that_is_killed_is_reported(two_cores):
    caller, problems = os.getpid(), Problems("self")

    def work(drawn):
        return list(drawn) if os.getpid() == caller else os.kill(os.getpid(), signal.SIGKILL)

    assert parallel.share_out(range(9), 1 << 30, work, problems) == [list(range(9))]
    assert [error.code for error in problems.errors] == ["worker_failed"]


def test_forks_work_where_the_caller_ignores_their_ends(two_cores):
    problems, pieces = Problems("self"), []
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        parts = parallel.share_out(range(9), 1 << 30, list, problems)
        both = parallel.on_the_side(lambda: "side", lambda: "main")
        forks = ahead.Ahead("ab", 1 << 30, lambda task, use: use(task), str, problems)
        for number in range(2):
            forks.take(number, pieces.append)
        forks.close()
    finally:
        signal.signal(signal.SIGCHLD, before)

    assert sorted(task for part in parts for task in part) == list(range(9))
    assert (both, pieces, problems.all) == (("side", "main"), ["a", "b"], [])

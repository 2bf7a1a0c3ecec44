import sys
import time
from contextlib import ExitStack

import pytest
from agentd.admission import OTHER_BURST, Admission, Busy

from agentctl.core.errors import AgentctlError, TimedOut
from agentctl.core.process import run_child
from agentctl.fleet.dispatch import WORKERS_FOR_ONE_TARGET, Slots


def test_a_stuck_agent_uses_up_only_one_callers_places_for_that_agent():
    slots = Slots()
    with ExitStack() as held:
        for _ in range(WORKERS_FOR_ONE_TARGET):
            held.enter_context(slots.hold("boss", "ada", 0))

        with pytest.raises(TimedOut):
            held.enter_context(slots.hold("boss", "ada", 0))
        held.enter_context(slots.hold("boss", "bob", 0))
        held.enter_context(slots.hold("root", "ada", 0))


def test_a_flood_is_refused_and_logged_once():
    admission, refusals = Admission(), []
    for _ in range(OTHER_BURST + 50):
        try:
            admission.enter(1000)
            admission.leave(1000)
        except Busy as error:
            refusals.append(error.is_news)

    assert len(refusals) > 40
    assert refusals.count(True) == 1


def test_a_child_that_floods_its_output_is_stopped():
    with pytest.raises(AgentctlError, match="larger than the limit"):
        run_child(["yes"], b"", time.monotonic() + 30, 1 << 20)


def test_a_child_may_write_much_before_it_reads():
    code = "import sys; sys.stderr.write('e' * 10**6); print(len(sys.stdin.read()))"

    done = run_child([sys.executable, "-c", code], b"x" * 10**6, time.monotonic() + 30, 100)

    assert (done.status, done.stdout) == (0, b"1000000\n")

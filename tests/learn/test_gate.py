import itertools
import random

import pytest
from msgspec.structs import replace

from agentctl.learn.tune.gate import chance_of, result_of, scores_of
from agentctl.learn.tune.replay import holds
from agentctl.learn.tune.task_sets import marks_of, split
from agentctl.store.journal.verdicts import Trial
from agentctl.store.tasks import Check, Judge, TuningTask
from tests.support.gate_simulation import false_adoptions, true_adoptions


def test_the_test_is_exact():
    rng = random.Random(1)
    for size in range(1, 11):
        gains = [rng.randint(-3, 3) for _ in range(size)]
        sums = [sum(flipped) for flipped in itertools.product(*((it, -it) for it in gains))]
        assert chance_of(gains) == sum(total >= sum(gains) for total in sums) / len(sums)


@pytest.mark.parametrize(
    ("before", "after", "allows_regressions", "result"),
    [
        ([0] * 10, [1] * 10, False, "passed"),
        ([0] * 9, [3] * 9, True, "unverified"),
        ([0] * 10, [3] * 9 + [0], True, "no_gain"),
        ([3] * 20, [3] * 20, True, "no_gain"),
        ([3] * 20, [0] * 20, True, "no_gain"),
        ([0] * 19 + [3], [3] * 19 + [2], True, "passed"),
        ([0] * 19 + [3], [3] * 19 + [2], False, "regressed"),
    ],
)
def test_only_a_clear_gain_on_enough_tasks_passes(before, after, allows_regressions, result):
    assert result_of(scores_of(before, after), allows_regressions) == result


def test_the_gate_keeps_out_noise_that_a_rising_mean_lets_in():
    gate, mean = false_adoptions(tasks=20, skills=100)
    assert gate <= 0.05 and mean > 0.99
    assert true_adoptions(tasks=20, edits=300)[0] >= 0.8


def tasks(numbers, text="Task {}"):
    return [TuningTask(task_id=str(n), task=text.format(n), judge=Judge("rubric")) for n in numbers]


def test_half_is_held_out_in_any_order_and_no_task_changes_sides():
    first = split(tasks(range(20)), [])
    assert first == split(tasks(reversed(range(20))), [])
    assert tuple(map(len, first)) == (10, 10)
    sides = {name: marks_of(side) for name, side in first._asdict().items()}
    trial = Trial(kind="skill", runtime="pi", name="a", result="no_gain", reason="", **sides)

    later = split(tasks(range(40)), [trial])

    assert set(first.training) < set(later.training) and set(first.held_out) < set(later.held_out)
    assert tuple(map(len, later)) == (20, 20)


def test_copies_of_a_task_count_once():
    assert tuple(map(len, split(tasks(range(20), "The same"), []))) == (0, 1)


@pytest.mark.parametrize(
    "change",
    [lambda it: {"task_id": f"new-{it.task_id}"}, lambda it: {"task": f"Please do {it.task}"}],
)
def test_a_task_keeps_its_side_under_another_id_or_in_a_later_sessions_words(change):
    harvested = [replace(it, sessions=("s",)) for it in tasks(range(20))]
    first = split(harvested, [])
    sides = {name: marks_of(side) for name, side in first._asdict().items()}
    trial = Trial(kind="skill", runtime="pi", name="a", result="no_gain", reason="", **sides)

    later = split([replace(it, **change(it)) for it in harvested], [trial])

    assert set(later.held_out) == {replace(it, **change(it)) for it in first.held_out}


@pytest.mark.parametrize(
    ("op", "arg", "good", "bad"),
    [
        ("contains", "a.c", "An A.C unit", "abc"),
        ("not_contains", "sorry", "Done", "Sorry"),
        ("regex", r"^\d+\. ", "Steps\n1. Go", "Step 1. Go"),
        ("section_present", "Risks", "x\n## 2. Risks\n", "There are risks."),
        ("section_present", "## Risks", "**Risks:** none", "## Brisks"),
        ("max_chars", 3, "äöü", "four"),
        ("min_chars", 3, "one", "no"),
    ],
)
def test_each_op(op, arg, good, bad):
    assert holds(Check(op, arg), good) and not holds(Check(op, arg), bad)

"""Whether an edit's gain on held-out tasks can be told from noise."""

from collections import Counter
from collections.abc import Sequence

from agentctl.store.journal.verdicts import Result, Scores

REPLAYS = 3
LEAST_HELD_OUT = 10
LEAST_TASKS = 2 * LEAST_HELD_OUT
# A month of nightly edits that do nothing has a 5% chance that any of them passes.
ALPHA = 0.05 / 30


def scores_of(baseline: Sequence[int], candidate: Sequence[int]) -> Scores:
    """Each is the number of replays that passed, task by task."""
    gains = [new - old for old, new in zip(baseline, candidate, strict=True)]
    return Scores(
        tasks=len(gains),
        baseline=sum(baseline) / (REPLAYS * len(gains)),
        candidate=sum(candidate) / (REPLAYS * len(gains)),
        p=chance_of(gains),
        regressions=sum(gain < 0 for gain in gains),
    )


def chance_of(gains: Sequence[int]) -> float:
    """The exact paired permutation test: the share of all sign flips that sum to as much."""
    ways = Counter({0: 1})
    for gain in gains:
        flipped: Counter[int] = Counter()
        for total, count in ways.items():
            flipped[total + gain] += count
            flipped[total - gain] += count
        ways = flipped
    return sum(count for total, count in ways.items() if total >= sum(gains)) / ways.total()


def result_of(scores: Scores, allows_regressions: bool) -> Result:
    if scores.tasks < LEAST_HELD_OUT:
        return "unverified"
    if scores.candidate <= scores.baseline or scores.p > ALPHA:
        return "no_gain"
    return "passed" if allows_regressions or not scores.regressions else "regressed"

"""Nights of edits under noisy scores, judged by the gate and by "the mean went up"."""

import random

from agentctl.learn.tune.gate import REPLAYS, result_of, scores_of

NIGHTS = 30


def _passes(rng, chances):
    return [sum(rng.random() < chance for _ in range(REPLAYS)) for chance in chances]


def _chances(rng, tasks, mean, spread):
    """With `spread`, some tasks are easy and some hard."""
    return [rng.betavariate(4 * mean, 4 * (1 - mean)) if spread else mean for _ in range(tasks)]


def _verdicts(rng, before, after, allows_regressions=True):
    scores = scores_of(_passes(rng, before), _passes(rng, after))
    return result_of(scores, allows_regressions) == "passed", scores.candidate > scores.baseline


def _shares(verdicts):
    return tuple(sum(column) / len(column) for column in zip(*verdicts, strict=True))


def false_adoptions(tasks, skills, spread=False, seed=1):
    """The share of skills that adopt any of a month's idle edits: by the gate, and by the mean."""
    rng = random.Random(seed)

    def month():
        chances = _chances(rng, tasks, 0.5, spread)
        return [
            share > 0 for share in _shares(_verdicts(rng, chances, chances) for _ in range(NIGHTS))
        ]

    return _shares(month() for _ in range(skills))


def true_adoptions(tasks, edits, spread=False, allows_regressions=True, seed=1):
    """The share of edits from 0.3 to 0.8 that are adopted: by the gate, and by the mean."""
    rng = random.Random(seed)

    def night():
        before, after = (_chances(rng, tasks, mean, spread) for mean in (0.3, 0.8))
        return _verdicts(rng, before, after, allows_regressions)

    return _shares(night() for _ in range(edits))

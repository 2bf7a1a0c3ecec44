"""The totals of a half. Intervals resample stories, since one story's requests go together."""

import random
import statistics

from tests.bench.lessons.trial import ARMS

RESAMPLES = 4000
GAP_TARGET, WRONG_TARGET, TOKENS_TARGET = 2 / 3, 1, 8000


def pass_rate(results, arm):
    passed = [each for result in results for each in result["passed"][arm]]
    return sum(passed) / len(passed) if passed else None


def gap_closed(results):
    """None if the reference is no better than no lesson."""
    none, learned, reference = (pass_rate(results, arm) for arm in ARMS)
    return (learned - none) / (reference - none) if results and reference > none else None


def interval(results, measure):
    """The middle 95% of the resamples for which the measure is defined."""
    choices = random.Random(0).choices
    values = (measure(choices(results, k=len(results))) for _ in range(RESAMPLES))
    cuts = statistics.quantiles((it for it in values if it is not None), n=40, method="inclusive")
    return cuts[0], cuts[-1]


def table(results):
    asked = [result for result in results if result["passed"]["none"]]
    kept, wrong, calls, tokens = (
        sum(result[key] for result in results) for key in ("kept", "wrong", "calls", "tokens")
    )

    def share(measure):
        if (value := measure(asked)) is None:
            return "undefined"
        low, high = interval(asked, measure)
        return f"{value:.0%} ({low:.0%} to {high:.0%})" if len(asked) > 1 else f"{value:.0%}"

    def target(words, is_met):
        return f"{words}: {'met' if is_met else 'NOT met'}"

    # Two thirds exactly must not be lost to rounding.
    closes = (gap_closed(asked) or 0) >= GAP_TARGET - 1e-9
    is_cheap = kept and tokens / kept <= TOKENS_TARGET
    rows = [
        (
            "stories, requests",
            f"{len(results)}, {sum(len(r['passed']['none']) for r in asked)}",
            "",
        ),
        *((f"pass rate, {arm}", share(lambda rs, arm=arm: pass_rate(rs, arm)), "") for arm in ARMS),
        ("gap closed", share(gap_closed), target(f"at least {GAP_TARGET:.0%}", closes)),
        ("lessons live", kept, ""),
        ("wrong lessons live", wrong, target(f"at most {WRONG_TARGET}", wrong <= WRONG_TARGET)),
        ("learning calls, tokens", f"{calls}, {tokens:,}", ""),
        (
            "tokens for each lesson kept",
            f"{tokens / kept:,.0f}" if kept else "undefined",
            target(f"at most {TOKENS_TARGET:,}", is_cheap),
        ),
        ("nights that reported an error", sum(len(result["errors"]) for result in results), ""),
    ]
    head = ["| | result (95% interval) | target |", "|---|---|---|"]
    return "\n".join(head + [f"| {name} | {value} | {aim} |" for name, value, aim in rows])

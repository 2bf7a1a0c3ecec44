"""What a model is shown of the training tasks that failed. Many alike would bury the text."""

from collections import Counter
from collections.abc import Sequence

from agentctl.core.redaction import redact
from agentctl.learn.tune.replay import Replay

LEAST_SHOWN, MOST_SHOWN = 3, 10
MOST_UNMET = 30
_SHOWN_CHARS = 1200
_WANT_CHARS = 600


def varied(failures: Sequence[Replay]) -> list[Replay]:
    """Each next one fails in the most ways not yet shown. Past a few, it must show a new one."""
    left, shown = list(failures), list[Replay]()
    seen = {""}
    while left and len(shown) < MOST_SHOWN:
        news = [len({*it.faults, it.objection} - seen) for it in left]
        if not max(news) and len(shown) >= LEAST_SHOWN:
            break
        shown.append(failure := left.pop(news.index(max(news))))
        seen |= {*failure.faults, failure.objection}
    return shown


def record_of(failure: Replay) -> dict[str, str]:
    record = {
        "request": redact(failure.task.task),
        "wrong_answer": failure.reply,
        "wanted": "; ".join(failure.faults),
        "judge_said": failure.objection,
    }
    return {name: _cut(value, _SHOWN_CHARS) for name, value in record.items() if value}


def unmet(failures: Sequence[Replay]) -> list[str]:
    """Over all the failures, so that a sample cannot make a rare fault look common."""
    counts = Counter(want for it in failures for want in dict.fromkeys(it.faults))
    lines = [
        f"{count} of {len(failures)} failed to {_cut(want, _WANT_CHARS)}"
        for want, count in counts.most_common(MOST_UNMET)
    ]
    more = len(counts) - len(lines)
    return [*lines, f"and {more} more, none of them commoner"] if more else lines


def _cut(text: str, most: int) -> str:
    """The model must not take our cut for the fault."""
    return text if len(text) <= most else f"{text[:most]} [cut from {len(text)} characters]"

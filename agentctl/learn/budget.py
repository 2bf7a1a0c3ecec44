"""Whether a model may be called now."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path

from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problems
from agentctl.core.times import format_time
from agentctl.learn.limits import Limits
from agentctl.store.spend import Call, spend_log

REVIEW_TASK = "review"
# A busy day must leave the night something to compose with.
REVIEW_SHARE = 0.75
FAILURES_BEFORE_BACK_OFF = 2
FIRST_PAUSE = timedelta(minutes=5)
LONGEST_PAUSE = timedelta(hours=6)

_DAY = timedelta(days=1)
_REMEMBERED = timedelta(days=7)


class ModelUnavailable(AgentctlError):
    """No further call is worth making in this run."""

    code = "model_failed"


def recent_calls(home: Path, problems: Problems) -> list[Call]:
    """Newest first, each in its last phase. Only the end of the log is read."""
    now = datetime.now(UTC)
    oldest, latest = format_time(now - _REMEMBERED), format_time(now + _DAY)
    calls: dict[str, Call] = {}
    for call in takewhile(lambda call: call.at > oldest, spend_log(home).newest_first(problems)):
        # A clock that was once years ahead must not stop the loop for years.
        if call.at < latest:
            calls.setdefault(call.id, call)
    return list(calls.values())


def check_budget(calls: Sequence[Call], limits: Limits, wanted: Call) -> None:
    """The day is the last 24 hours, so that no midnight allows twice the budget."""
    day_start = format_time(datetime.now(UTC) - _DAY)
    today = [wanted, *(call for call in calls if call.at > day_start)]
    _check(today, limits, 1, "the daily budget")
    if wanted.task == REVIEW_TASK:
        reviews = [call for call in today if call.task == REVIEW_TASK]
        _check(reviews, limits, REVIEW_SHARE, "the reviews' share of the daily budget")


def check_back_off(calls: Sequence[Call], wanted: Call) -> None:
    # Setting another model, or a model command, is a mend, and is tried at once.
    alike = [call for call in calls if (call.via, call.model) == (wanted.via, wanted.model)]
    ended = (call for call in alike if call.phase != "started")
    failures = list(takewhile(lambda call: call.phase == "failed", ended))
    if (doublings := len(failures) - FAILURES_BEFORE_BACK_OFF) < 0:
        return
    pause = min(FIRST_PAUSE * 2 ** min(doublings, 20), LONGEST_PAUSE)
    until = datetime.fromisoformat(failures[0].at) + pause
    if datetime.now(UTC) < until:
        raise ModelUnavailable(
            f"the model keeps failing, and is left alone until {format_time(until)}: "
            f"{failures[0].error}",
            hint="mend the cause; `agentctl dream run self --retry` does not wait",
            code="backing_off",
        )


def _check(calls: Sequence[Call], limits: Limits, share: float, name: str) -> None:
    for spent, budget, unit, key in (
        (len(calls), limits.daily_calls, "model calls", "daily_calls"),
        (sum(call.tokens for call in calls), limits.daily_tokens, "tokens", "daily_tokens"),
    ):
        # A budget of one call still allows one review.
        if spent > min(budget, max(1, budget * share)):
            raise ModelUnavailable(
                f"{name} of {budget:,} {unit} is used up",
                hint=f"wait, or raise it with `agentctl agents set AGENT {key} N` and apply",
                code="over_budget",
            )

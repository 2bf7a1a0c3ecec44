"""Whether a model may be called now."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problems
from agentctl.core.times import format_time, horizon
from agentctl.store.journal.spend import SpentCall, spend_log
from agentctl.store.ledger.settings import Settings

REVIEW_TASK = "review"
# It stands for all that the night asks of `cron_model`.
NIGHT_TASK = "compose"
DRAFT_TASK = "draft"
TUNE_TASKS = ("replay", "judge", "reflect", DRAFT_TASK)
THINK_TASKS = ("think_gate", "think", "think_judge", "think_distil")
# A busy day must leave the night something to compose with.
REVIEW_SHARE = 0.75
# Other tools may start hundreds of sessions before the person starts one.
HEADLESS_SHARE = 0.4
# What one night may spend on history. It leaves the rest for composing, and for the next day.
HISTORY_SHARE = 0.4
FAILURES_BEFORE_BACK_OFF = 2
FIRST_PAUSE = timedelta(minutes=5)
LONGEST_PAUSE = timedelta(hours=6)

_DAY = timedelta(days=1)
_REMEMBERED = timedelta(days=7)


class ModelUnavailable(AgentctlError):
    """No further call is worth making in this run."""

    code = "model_failed"


class Spend(NamedTuple):
    calls: int
    tokens: int


def recent_calls(home: Path, problems: Problems) -> list[SpentCall]:
    """Newest first, each in its last phase. Only the end of the log is read."""
    now = datetime.now(UTC)
    oldest, latest = format_time(now - _REMEMBERED), format_time(now + _DAY)
    calls: dict[str, SpentCall] = {}
    for call in takewhile(lambda call: call.at > oldest, spend_log(home).newest_first(problems)):
        # A clock that was once years ahead must not stop the loop for years.
        if call.at < latest:
            calls.setdefault(call.id, call)
    return list(calls.values())


def check_budget(calls: Sequence[SpentCall], settings: Settings, wanted: SpentCall) -> None:
    """The day is the last 24 hours, so that no midnight allows twice the budget."""
    today = [wanted, *of_today(calls)]
    if wanted.task in TUNE_TASKS:
        _check_tuning(today, settings)
    _check(today, settings, 1, "the daily budget")
    if wanted.task in (by_day := (REVIEW_TASK, *THINK_TASKS)):
        whose = "the reviews'" if wanted.task == REVIEW_TASK else "thinking's"
        spent = [call for call in today if call.task in by_day]
        _check(spent, settings, REVIEW_SHARE, f"{whose} share of the daily budget")


def check_room_for_headless(home: Path, settings: Settings, problems: Problems) -> None:
    spent = [it for it in of_today(recent_calls(home, problems)) if it.task == REVIEW_TASK]
    _check(spent, settings, HEADLESS_SHARE, "headless sessions' share of the daily budget")


def room_for_history(home: Path, settings: Settings, problems: Problems) -> tuple[int, int]:
    """The calls and the tokens that a night may spend on turns that no review has read."""
    today = of_today(recent_calls(home, problems))
    by_day = [call for call in today if call.task in (REVIEW_TASK, *THINK_TASKS)]

    def room(budget: int, spent: int, spent_by_day: int) -> int:
        own, shared = (max(1, int(budget * share)) for share in (HISTORY_SHARE, REVIEW_SHARE))
        return max(0, min(own, shared - spent_by_day, budget - spent))

    return (
        room(settings.daily_calls, sum(it.task not in TUNE_TASKS for it in today), len(by_day)),
        room(settings.daily_tokens, *(sum(it.tokens for it in each) for each in (today, by_day))),
    )


def check_room_to_tune(home: Path, settings: Settings, needed: Spend, problems: Problems) -> Spend:
    """A trial that ran out half way would have spent its calls for nothing. Gives what is left."""
    today = of_today(recent_calls(home, problems))
    left = Spend(
        max(0, settings.tune_calls - sum(call.task in TUNE_TASKS for call in today)),
        max(0, settings.daily_tokens - sum(call.tokens for call in today)),
    )
    short = {}
    if needed.calls > left.calls:
        short["tune_calls"] = f"{left.calls} of its {settings.tune_calls} calls a day are left"
    if not settings.daily_calls:
        short["daily_calls"] = "daily_calls is 0, which allows none"
    if needed.tokens > left.tokens:
        short["daily_tokens"] = (
            f"{left.tokens:,} of the day's {settings.daily_tokens:,} tokens are left"
        )
    if short:
        fits_in_a_day = (
            needed.calls <= settings.tune_calls and needed.tokens <= settings.daily_tokens
        )
        raise ModelUnavailable(
            f"tuning needs up to {needed.calls} model calls and about {needed.tokens:,} tokens, "
            f"and {' and '.join(short.values())}",
            hint=f"{'wait' if fits_in_a_day else 'use fewer tasks'}, or raise it with "
            + " and ".join(f"`agentctl agents set AGENT {key} N`" for key in short)
            + " and apply",
            code="over_budget",
        )
    return left


def failures_in_a_row(calls: Sequence[SpentCall], wanted: SpentCall) -> list[SpentCall]:
    """Newest first."""
    # Setting another model, or a model command, is a fix, and is tried at once.
    latest = horizon()
    alike = [call for call in calls if call.route == wanted.route and call.at < latest]
    # A model command that is older than drafting may refuse it, and be sound in all else.
    ended = (it for it in alike if it.phase != "started" and (it.via or it.task != DRAFT_TASK))
    return list(takewhile(lambda call: call.phase == "failed", ended))


def check_back_off(calls: Sequence[SpentCall], wanted: SpentCall) -> None:
    failures = failures_in_a_row(calls, wanted)
    if (doublings := len(failures) - FAILURES_BEFORE_BACK_OFF) < 0:
        return
    pause = min(FIRST_PAUSE * 2 ** min(doublings, 20), LONGEST_PAUSE)
    until = datetime.fromisoformat(failures[0].at) + pause
    if datetime.now(UTC) < until:
        raise ModelUnavailable(
            f"the model keeps failing, and is left alone until {format_time(until)}: "
            f"{failures[0].error}",
            hint="fix the cause; `agentctl dream run self --retry` does not wait",
            code="backing_off",
        )


def _check(calls: Sequence[SpentCall], settings: Settings, share: float, name: str) -> None:
    # Tuning's calls have a budget of their own, but a budget of none is for all.
    counted = [call for call in calls if call.task not in TUNE_TASKS or not settings.daily_calls]
    for spent, budget, unit, key in (
        (len(counted), settings.daily_calls, "model calls", "daily_calls"),
        (sum(call.tokens for call in calls), settings.daily_tokens, "tokens", "daily_tokens"),
    ):
        # A budget of one call still allows one review.
        if spent > min(budget, max(1, budget * share)):
            raise ModelUnavailable(
                f"{name} of {budget:,} {unit} is used up",
                hint=f"wait, or raise it with `agentctl agents set AGENT {key} N` and apply",
                code="over_budget",
            )


def _check_tuning(today: Sequence[SpentCall], settings: Settings) -> None:
    if sum(call.task in TUNE_TASKS for call in today) > settings.tune_calls:
        raise ModelUnavailable(
            f"tuning's budget of {settings.tune_calls:,} model calls a day is used up",
            hint="wait, or raise it with `agentctl agents set AGENT tune_calls N` and apply",
            code="over_budget",
        )


def of_today(calls: Sequence[SpentCall]) -> list[SpentCall]:
    day_start = format_time(datetime.now(UTC) - _DAY)
    return [call for call in calls if call.at > day_start]

"""Whether a model may be called now."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from agentctl.core.errors import AgentctlError
from agentctl.core.times import format_time
from agentctl.learn.limits import Limits
from agentctl.store.spend import Call

FAILURES_BEFORE_BACK_OFF = 2
FIRST_PAUSE = timedelta(minutes=5)
LONGEST_PAUSE = timedelta(hours=6)


class ModelUnavailable(AgentctlError):
    """No further call is worth making in this run."""

    code = "model_failed"


def check_budget(log: Iterable[Call], limits: Limits, tokens: int, model: str | None) -> None:
    """The day is the last 24 hours, so that no midnight allows twice the budget."""
    now = datetime.now(UTC)
    calls = list({call.id: call for call in log}.values())
    day_start = format_time(now - timedelta(days=1))
    today = [call for call in calls if call.at > day_start]
    spent = sum(call.tokens for call in today)
    if len(today) >= limits.daily_calls:
        raise _over(f"{limits.daily_calls:,} model calls", "daily_calls")
    if spent + tokens > limits.daily_tokens:
        raise _over(f"{limits.daily_tokens:,} tokens", "daily_tokens")

    # Setting another model is a mend, and is tried at once.
    failures: list[Call] = []
    for call in calls:
        if call.model == model and call.phase != "started":
            failures = [*failures[-20:], call] if call.phase == "failed" else []
    if (doublings := len(failures) - FAILURES_BEFORE_BACK_OFF) >= 0:
        pause = min(FIRST_PAUSE * 2**doublings, LONGEST_PAUSE)
        until = datetime.fromisoformat(failures[-1].at) + pause
        if now < until:
            raise ModelUnavailable(
                f"the model keeps failing, and is left alone until {format_time(until)}: "
                f"{failures[-1].error}",
                hint="mend the cause; `agentctl dream run self --retry` does not wait",
                code="backing_off",
            )


def _over(budget: str, key: str) -> ModelUnavailable:
    return ModelUnavailable(
        f"the daily budget of {budget} is used up",
        hint=f"wait, or raise it with `agentctl agents set AGENT {key} N` and apply",
        code="over_budget",
    )

"""Why an agent is not learning. A fault lasts only as long as its cause is in evidence."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from agentctl.core.events import Event
from agentctl.core.times import from_epoch, horizon, to_epoch
from agentctl.health.facts import Facts
from agentctl.learn.learner import RUN_SECONDS
from agentctl.learn.schedule import has_dreamt_since
from agentctl.model.budget import (
    FAILURES_BEFORE_BACK_OFF,
    REVIEW_TASK,
    ModelUnavailable,
    check_budget,
    failures_in_a_row,
    of_today,
)
from agentctl.runtimes import RUNTIMES
from agentctl.search.own_traces import is_own_prompt
from agentctl.store.heartbeats import (
    hook_night,
    is_recent,
    last_beat,
    scheduler_heartbeat,
    turn_counter,
)
from agentctl.store.journal.spend import SpentCall
from agentctl.store.ledger.settings import Settings
from agentctl.verbs.health_rows import Fault
from agentctl.verbs.recent import recent_events

# The spend log says better than these whether the model is failing now.
_OF_THE_MODEL = ("model_failed", "model_timeout", "backing_off", "over_budget")
# Somewhat more than the longest excerpt and its instructions come to.
_TOKENS_OF_A_LARGE_REVIEW = 20_000
# A runtime may skip its hook after a turn that a person interrupts.
TURNS_TO_BE_SURE = 3
# A reply may be written after its hook has fired, or be followed by a tool call.
SETTLING_SECONDS = 60


def faults_of(facts: Facts) -> list[Fault]:
    if error := facts.bad_settings:
        fix = f"{error.hint}; then run {facts.command('apply AGENT')}"
        return [Fault(code="bad_settings", message=facts.shown(error.message), fix=fix)]
    if not facts.hooked or facts.pause:
        return []
    # With a budget of none, a call that was refused is what was asked for.
    of_calls = [*_failing_model(facts), *_used_up_budget(facts)] if facts.has_budget else []
    is_explained = bool(of_calls) or not facts.has_budget
    faults = [*_silent_hooks(facts), *_missed_night(facts), *of_calls]
    faults += [*_failing_reviews(facts), *_failing_dream(facts, is_explained)]
    for fault in faults:
        fault.message = facts.shown(fault.message)
        fault.fix = facts.personal(fault.fix)
    return faults


def to_the_minute(timestamp: str) -> str:
    return f"{timestamp[:10]} {timestamp[11:16]} UTC"


def _silent_hooks(facts: Facts) -> Iterator[Fault]:
    for runtime in facts.hooked:
        if obstacle := RUNTIMES[runtime].access.against_hooks(facts.home):
            yield Fault(code="hook_silent", message=obstacle.message, fix=obstacle.fix)
        elif (turns := unheard_turns(facts, runtime)) >= TURNS_TO_BE_SURE:
            last = last_turn(facts, runtime)
            since = f"last fired, at {to_the_minute(last)}" if last else "was installed"
            yield Fault(
                code="hook_silent",
                message=f"{runtime} has ended {turns} turns unreviewed since its hook {since}",
                fix=f"run {facts.command('apply AGENT')}, and start its sessions afresh",
            )


def _missed_night(facts: Facts) -> Iterator[Fault]:
    due = facts.due
    began = max((at for at in (facts.settings_at, facts.unpaused_at) if at < horizon()), default="")
    if due and due > began and not has_dreamt_since(due, facts.dreams):
        if _is_left_to_the_hook(facts, due):
            return
        yield Fault(
            code="night_missed",
            message=f"the dream-cycle that was due at {to_the_minute(due)} has not run",
            fix=f"run {facts.command('dream run AGENT')}; "
            f"`agentctl doctor {facts.home.agent}` checks the scheduler",
        )


def _is_left_to_the_hook(facts: Facts, due: str) -> bool:
    """Where cron does not run nights, one is late only once a turn has had time to start it."""
    home = facts.home.path
    by_cron, by_hook = last_beat(scheduler_heartbeat(home)), last_beat(hook_night(home))
    if by_cron and by_cron > (by_hook or ""):
        return False
    if by_hook and by_hook >= due:
        return is_recent(hook_night(home), RUN_SECONDS + _tuning_seconds(facts.settings))
    turn = max((last_turn(facts, runtime) or "" for runtime in facts.hooked), default="")
    # The turn's review comes first.
    is_waiting = turn < due or turn > from_epoch(time.time() - RUN_SECONDS)
    return is_waiting and bool(by_hook or turn) and facts.home.agent == "self"


def _tuning_seconds(settings: Settings) -> float:
    return settings.tune_nightly * settings.tune_minutes * 60


def _failing_model(facts: Facts) -> Iterator[Fault]:
    # Reviews have a model of their own. One that is no longer called is no longer a fault.
    ended = [call for call in reversed(facts.calls) if call.phase != "started"]
    latest = {call.task == REVIEW_TASK: call for call in ended}
    for call in {call.route: call for call in latest.values()}.values():
        if len(failures := failures_in_a_row(facts.calls, call)) >= FAILURES_BEFORE_BACK_OFF:
            yield Fault(
                code="model_failing",
                message=f"the last {len(failures)} model calls failed: {failures[0].error}",
                fix="fix its login or model, then try it with "
                + facts.command("doctor AGENT --call-model"),
            )


def _used_up_budget(facts: Facts) -> Iterator[Fault]:
    # The next review is taken to be as large as the last. A refused one leaves no size.
    tokens = next((call.tokens for call in facts.calls if call.task == REVIEW_TASK), 1)
    if _was_last_review_refused(facts):
        tokens = max(tokens, _TOKENS_OF_A_LARGE_REVIEW)
    wanted = SpentCall(id="", phase="started", task=REVIEW_TASK, model=None, tokens=tokens)
    if not (first := _refusal(facts, facts.settings, wanted)):
        return
    enough: dict[str, Any] = {}
    while error := _refusal(facts, settings := replace(facts.settings, **enough), wanted):
        key = "daily_tokens" if "daily_tokens" in error.hint else "daily_calls"
        enough[key] = 2 * getattr(settings, key)
    more = ", ".join(facts.command(f"agents set AGENT {key} {n}") for key, n in enough.items())
    wait = "wait, or " if of_today(facts.calls) else ""
    fix = f"{wait}run {more} and {facts.command('apply AGENT')}"
    yield Fault(code="over_budget", message=first.message, fix=fix)


def _was_last_review_refused(facts: Facts) -> bool:
    """Under these settings, and in the day that the budget covers."""
    since = max(facts.settings_at, from_epoch(time.time() - 86400))
    last = facts.reviews[-1:]
    return any(it.error and it.error.code == "over_budget" and it.at > since for it in last)


def _refusal(facts: Facts, settings: Settings, wanted: SpentCall) -> ModelUnavailable | None:
    try:
        check_budget(facts.calls, settings, wanted)
    except ModelUnavailable as error:
        return error
    return None


def _failing_reviews(facts: Facts) -> Iterator[Fault]:
    for runtime in facts.hooked:
        errors = [review.error for review in facts.reviews if review.runtime == runtime][-2:]
        error = errors[1] if len(errors) == 2 and errors[0] else None
        if error and error.code not in _OF_THE_MODEL:
            yield Fault(
                code="review_failing",
                message=f"the reviews of {runtime} keep failing: {error.message}",
                fix=f"{error.hint}; `agentctl doctor {facts.home.agent}` checks the rest",
            )


def _failing_dream(facts: Facts, is_explained: bool) -> Iterator[Fault]:
    """One night that went wrong in part may be an accident."""
    whole = [dream for dream in facts.dreams if not dream.narrowed]
    nights = [dream.status for dream in whole[-2:]]
    if nights[-1:] != ["failed"] and (len(nights) < 2 or "ok" in nights):
        return
    errors = whole[-1].errors
    if error := next(
        (it for it in errors if not is_explained or it.code not in _OF_THE_MODEL), None
    ):
        yield Fault(
            code="dream_failing",
            message=f"the last dream-cycle failed: {error.message}",
            fix=f"{error.hint}; then run {facts.command('dream run AGENT --retry')}",
        )


def last_turn(facts: Facts, runtime: str) -> str | None:
    return last_beat(turn_counter(facts.home.path, runtime))


def unheard_turns(facts: Facts, runtime: str) -> int:
    """The turns that have ended since the hook last fired, or was installed."""
    hooked_at = facts.hooked_at if facts.hooked_at < horizon() else from_epoch(0)
    start = to_epoch(max(last_turn(facts, runtime) or "", hooked_at)) + SETTLING_SECONDS
    if not any(it.runtime == runtime and it.mtime > start for it in facts.transcripts):
        return 0
    since, until = from_epoch(start), from_epoch(time.time() - SETTLING_SECONDS)
    # The hook counts only an owner's turns.
    home = replace(facts.home, runtime=runtime, is_owners_only=True)
    sessions = recent_events(home, since, facts.problems)
    return sum(
        since < reply.timestamp < until
        for events in sessions.values()
        if not any(map(is_own_prompt, events))
        for reply in _last_replies(events)
    )


def _last_replies(events: Sequence[Event]) -> list[Event]:
    """The reply that ends each turn. One long turn has none, however much it writes."""
    said = [it for it in events if it.lane != "subagent" and it.role != "system"]
    return [
        event
        for event, following in zip(said, [*said[1:], None], strict=False)
        if (event.role, event.kind, event.is_error) == ("assistant", "message", False)
        and (following is None or following.role == "user")
    ]

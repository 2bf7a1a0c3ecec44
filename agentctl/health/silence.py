"""Telling a hook that no longer fires from an agent that has nothing to do."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from agentctl.core.events import Event
from agentctl.core.times import from_epoch, to_epoch
from agentctl.health.facts import Facts
from agentctl.search.own_traces import is_own_prompt
from agentctl.store.heartbeats import changed_at, turn_counter
from agentctl.verbs.recent import recent_events

# A runtime may skip its hook after a turn that a person interrupts.
TURNS_TO_BE_SURE = 3
# A reply may be written after its hook has fired, or be followed by a tool call.
SETTLING_SECONDS = 60


def last_turn(facts: Facts, runtime: str) -> str | None:
    return changed_at(turn_counter(facts.home.path, runtime))


def unheard_turns(facts: Facts, runtime: str) -> int:
    """The turns that have ended since the hook last fired, or was installed."""
    start = to_epoch(max(last_turn(facts, runtime) or "", facts.hooked_at)) + SETTLING_SECONDS
    if not any(it.runtime == runtime and it.mtime > start for it in facts.transcripts):
        return 0
    since, until = from_epoch(start), from_epoch(time.time() - SETTLING_SECONDS)
    sessions = recent_events(replace(facts.home, runtime=runtime), since, facts.problems)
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

"""Choosing what a review reads: recent work that no review has read yet."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import blake2s

from agentctl.learn.learner import Learner
from agentctl.learn.prompts import OWN_PROMPT_MARK
from agentctl.store.reviews import review_log
from agentctl.store.withdrawals import withdrawn_sessions
from agentctl.verbs.rows import SNIPPET_CHARS, EventRow

# Work that has sunk below this many newer events is never reviewed.
RECENT_EVENTS = 2000
MAX_EXCERPT_CHARS = 40_000
_CHARS_AROUND_AN_EVENT = 50
_LONG_EVENT_CHARS = 2000
_MAX_LONG_EVENTS = 10

_CORRECTION = re.compile(
    r"^\W*(no|nope|stop|wait|wrong|actually)\b"
    r"|\b(don['’]?t|do not|never|always|instead|rather|prefer|remember|from now on|next time"
    r"|not what|that['’]?s (not|wrong)|is wrong|incorrect|should(n['’]?t| not| have)"
    r"|i (said|told you|asked|meant))\b",
    re.IGNORECASE,
)
_READS_HISTORY = re.compile(
    r"\bagentctl\b\W+\w|turn-review-candidates|/(projects|sessions)/.*jsonl"
)


def mark_of(event: EventRow) -> str:
    return blake2s(f"{event.timestamp} {event.event_id}".encode(), digest_size=6).hexdigest()


def unreviewed_work(learner: Learner) -> dict[str, list[EventRow]]:
    """By session, oldest first: the newest events that fit in one review."""
    home, problems = learner.home.path, learner.problems
    reviewed = {mark for entry in review_log(home).read(problems) for mark in entry.events}
    answer = learner.ask("sessions.grep", pattern=r"\A", limit=RECENT_EVENTS)
    sessions: dict[str, list[EventRow]] = defaultdict(list)
    for event in sorted(answer.items, key=lambda event: (event.timestamp, event.line or 0)):
        sessions[event.session_id].append(event)
    withdrawn = withdrawn_sessions(home, problems)
    work: list[EventRow] = []
    for session_id, events in sessions.items():
        if session_id not in withdrawn and not any(map(_is_own_prompt, events)):
            fresh = [event for event in _own_words(events) if mark_of(event) not in reviewed]
            work += fresh if any(map(_is_work, fresh)) else ()
    chosen: dict[str, list[EventRow]] = defaultdict(list)
    for event in _newest_that_fit(work):
        chosen[event.session_id].append(event)
    _fill_in_long_events(learner, [event for events in chosen.values() for event in events])
    return chosen


def _is_own_prompt(event: EventRow) -> bool:
    return event.role == "user" and event.text.startswith(OWN_PROMPT_MARK)


def _is_work(event: EventRow) -> bool:
    return event.kind == "tool_call" or (
        event.role == "user" and bool(_CORRECTION.search(event.text))
    )


def _own_words(events: Sequence[EventRow]) -> Iterator[EventRow]:
    """Without injected text, such as a skill's body, and without searches of earlier sessions."""
    open_searches = 0
    for event in events:
        if event.kind == "tool_call" and _READS_HISTORY.search(f"{event.tool} {event.text}"):
            open_searches += 1
        elif event.kind == "tool_result" and open_searches:
            open_searches -= 1
        elif event.role != "system":
            yield event


def _newest_that_fit(events: list[EventRow]) -> list[EventRow]:
    events.sort(key=lambda event: event.timestamp)
    room = MAX_EXCERPT_CHARS
    for count, event in enumerate(reversed(events)):
        room -= len(event.text) + _CHARS_AROUND_AN_EVENT
        if room < 0:
            return events[len(events) - count :]
    return events


def _fill_in_long_events(learner: Learner, events: list[EventRow]) -> None:
    """What a person said, and the end of an error, are worth more than a snippet."""
    cut = [e for e in events if len(e.text) == SNIPPET_CHARS and (e.role == "user" or e.is_error)]
    for event in cut[-_MAX_LONG_EVENTS:]:
        shown = learner.ask("sessions.show", session=event.session_id, event=event.event_id)
        for whole in shown.items:
            half = _LONG_EVENT_CHARS // 2
            is_long = len(whole.text) > _LONG_EVENT_CHARS
            event.text = (
                f"{whole.text[:half]}\n[…]\n{whole.text[-half:]}" if is_long else whole.text
            )

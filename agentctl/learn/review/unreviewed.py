"""Finding the recent work that no review has read yet."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.events import Event
from agentctl.core.times import format_time, horizon, now
from agentctl.learn.learner import Learner
from agentctl.model.budget import ModelUnavailable, check_room_for_headless
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.transcripts import Sessions
from agentctl.search.history import History
from agentctl.search.own_traces import is_own_prompt, recalls
from agentctl.store.journal.reviews import mark_of, review_log
from agentctl.verbs.recent import events_in, put_first

# What did not fit in a review waits this long for room in another. It also covers a clock's drift.
PATIENCE = timedelta(days=1)

_CORRECTION = re.compile(
    r"^\W*(no|nope|stop|wait|wrong|actually)\b"
    r"|\b(don['’]?t|do not|never|always|instead|rather|prefer|remember|from now on|next time"
    r"|not what|that['’]?s (not|wrong)|is wrong|incorrect|should(n['’]?t| not| have)"
    r"|i (said|told you|asked|meant))\b",
    re.IGNORECASE,
)


class Work(NamedTuple):
    """The recent part of one session. Nothing in it is redacted yet."""

    # What was said and done, oldest first, and those of them that no review has read.
    events: list[Event]
    fresh: list[Event]
    # What came from earlier sessions or lessons: searches of them, skills, injected text.
    recalled: list[Event]


def is_correction(event: Event) -> bool:
    return event.role == "user" and any(_CORRECTION.search(text) for _, text in event.parts)


def unreviewed_work(learner: Learner, runtime: str, session: str = "") -> list[Work]:
    """Nothing, unless some of what is unread is a tool call or a correction."""
    home, problems = learner.home.path, learner.problems
    log = review_log(home)
    done = (it.at for it in log.newest_first(problems) if it.runtime == runtime and it.events)
    last = next((at for at in done if at < horizon()), "")
    screened = replace(learner.home, hidden_sessions=learner.excluded_sessions())
    history = History(screened, problems, _well_before(last) if last else None)
    try:
        check_room_for_headless(home, learner.settings, problems)
    except ModelUnavailable:
        put_first(history, session, with_headless=False)
    else:
        put_first(history, session, with_headless=True)
    sessions = events_in(history)
    if not (starts := [events[0].timestamp for events in sessions.values()]):
        return []
    oldest = _well_before(min(starts))
    reviews = takewhile(lambda review: review.at >= oldest, log.newest_first(problems))
    reviewed = {mark for review in reviews for mark in review.events}
    withdrawn = learner.barred_sessions()
    found = [
        _work_in(events, RUNTIMES[runtime].sessions, reviewed)
        for session_id, events in sessions.items()
        if session_id not in withdrawn and not any(map(is_own_prompt, events))
    ]
    found = [it for it in found if it.events and not _is_only_a_script(it, session)]
    if not any(_is_work(event) for work in found for event in work.fresh):
        return []
    # A reply that came after its session's review is no work in itself, and is read with the next.
    return [work for work in found if work.fresh and any(map(_is_work, work.events))]


def own_work(events: Sequence[Event], sessions: Sessions) -> list[Event]:
    """Without thinking, injected text, and what was looked up in lessons or earlier sessions."""
    return _work_in(events, sessions, set()).events


def _well_before(time: str) -> str:
    moment = datetime.fromisoformat(max("1971-01-01T00:00:00Z", min(time, now())))
    return format_time(moment - PATIENCE)


def _is_only_a_script(work: Work, session: str) -> bool:
    """One prompt and its reply, in another headless session: "never" there corrects nothing."""
    first, *rest = work.events
    is_other = bool(session) and first.session_id != session
    return (
        is_other
        and first.lane == "headless"
        and not any(map(_is_work, rest))
        and first.role == "user"
    )


def _is_work(event: Event) -> bool:
    return event.kind == "tool_call" or is_correction(event)


def _work_in(events: Sequence[Event], sessions: Sessions, reviewed: set[str]) -> Work:
    work = Work([], [], [])
    for event, is_recalled in _told_apart(events, sessions):
        if is_recalled:
            work.recalled.append(event)
        elif event.kind != "thinking":
            work.events.append(event)
            if mark_of(event.timestamp, event.id) not in reviewed:
                work.fresh.append(event)
    return work


def _told_apart(events: Sequence[Event], sessions: Sessions) -> Iterator[tuple[Event, bool]]:
    """A lesson that the agent reads back would otherwise count as new evidence for itself."""
    calls = {e.call_id for e in events if e.kind == "tool_call" and recalls(e, sessions)} - {None}
    after_typed_search = False
    for event in events:
        # A command that a person runs in the session has a result, but no call.
        is_its_result = after_typed_search and event.kind == "tool_result" and not event.call_id
        yield event, event.role == "system" or event.call_id in calls or is_its_result
        after_typed_search = event.role == "user" and recalls(event, sessions)

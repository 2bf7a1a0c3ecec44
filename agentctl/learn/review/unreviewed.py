"""Finding the recent work that no review has read yet."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.events import Event
from agentctl.core.times import format_time, horizon, now
from agentctl.learn.learner import Learner
from agentctl.model.budget import ModelUnavailable, check_room_for_headless
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.speakers import words_in
from agentctl.runtimes.transcripts import Sessions
from agentctl.search.history import History
from agentctl.search.own_traces import is_own_prompt, recalls
from agentctl.store.journal.reviews import mark_of, review_log
from agentctl.verbs.recent import MAX_TRANSCRIPTS, events_in, put_first

# What did not fit in a review waits this long for room in another. It also covers a clock's drift.
PATIENCE = timedelta(days=1)


class Work(NamedTuple):
    """The recent part of one session. Nothing in it is redacted yet."""

    # What was said and done, oldest first, and those of them that no review has read.
    events: list[Event]
    fresh: list[Event]
    # What came from earlier sessions or lessons: searches of them, skills, injected text.
    recalled: list[Event]
    started_in: str | None = None


def is_persons(event: Event) -> bool:
    """A scheduled job's prompt, a parent agent's, and a bare command are nobody's words."""
    is_typed = event.role == "user" and event.lane not in ("cron", "subagent")
    return is_typed and any(words_in(text) for _, text in event.parts)


def unreviewed_work(learner: Learner, runtime: str, session: str = "") -> list[Work]:
    """Nothing, unless some of what is unread is a tool call or a person's turn."""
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
    found = [work for work in found if work.fresh and any(map(_is_work, work.events))]
    starts_of = _starting_folders(history)
    return [
        work._replace(started_in=starts_of.get(work.events[0].session_id) or work.events[0].cwd)
        for work in found
    ]


def own_work(events: Sequence[Event], sessions: Sessions) -> list[Event]:
    """Without thinking, injected text, and what was looked up in lessons or earlier sessions."""
    return _work_in(events, sessions, set()).events


def _starting_folders(history: History) -> dict[str, str | None]:
    return {
        history.session_id(it): history.peek(it, lambda reader: reader.head().cwd)
        for it in history.transcripts[:MAX_TRANSCRIPTS]
        if not it.is_subagent
    }


def _well_before(time: str) -> str:
    moment = datetime.fromisoformat(max("1971-01-01T00:00:00Z", min(time, now())))
    return format_time(moment - PATIENCE)


def _is_only_a_script(work: Work, session: str) -> bool:
    """One prompt and its reply, in another headless session: a program asked, and not a person."""
    first, *rest = work.events
    is_other = bool(session) and first.session_id != session
    return (
        is_other
        and first.lane == "headless"
        and not any(map(_is_work, rest))
        and first.role == "user"
    )


def _is_work(event: Event) -> bool:
    return event.kind == "tool_call" or is_persons(event)


def _work_in(events: Sequence[Event], sessions: Sessions, reviewed: set[str]) -> Work:
    work = Work([], [], [])
    told = list(told_apart(events, sessions))
    # These are sorted by time, and a clock may put a result before its call.
    calls = {it.call_id for it, is_recalled in told if is_recalled and it.kind == "tool_call"}
    for event, is_recalled in told:
        if is_recalled or event.call_id in calls:
            work.recalled.append(event)
        elif event.kind != "thinking":
            work.events.append(event)
            if mark_of(event.timestamp, event.id) not in reviewed:
                work.fresh.append(event)
    return work


def told_apart(events: Iterable[Event], sessions: Sessions) -> Iterator[tuple[Event, bool]]:
    """Each with whether it was recalled. A lesson that the agent reads back would otherwise count
    as new evidence for itself."""
    calls: set[str] = set()
    after_typed_search = False
    for event in events:
        if event.kind == "tool_call" and event.call_id and recalls(event, sessions):
            calls.add(event.call_id)
        # A command that a person runs in the session has a result, but no call.
        is_its_result = after_typed_search and event.kind == "tool_result" and not event.call_id
        yield event, event.role == "system" or event.call_id in calls or is_its_result
        after_typed_search = event.role == "user" and recalls(event, sessions)

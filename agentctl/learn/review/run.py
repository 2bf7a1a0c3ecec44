"""The hook's review: a small model reads recent work and notes ideas. It writes no lesson."""

from collections.abc import Iterator, Sequence

from agentctl.learn.learner import Learner
from agentctl.learn.review.asking import Reading, Source
from agentctl.learn.review.excerpt import Shown, excerpt_of, file_names
from agentctl.learn.review.unreviewed import is_persons, unreviewed_work
from agentctl.runtimes import RUNTIMES
from agentctl.store.journal.reviews import mark_of

# An edit counts as part of a lesson within so many events of its anchor.
EVENTS_TO_AN_EDIT = 100


def review(learner: Learner, runtime: str, session: str = "") -> None:
    if excerpt := excerpt_of(unreviewed_work(learner, runtime, session), session=session):
        sessions = [[each.for_model for each in shown] for shown in excerpt]
        sources = [source for shown in excerpt for source in _sources(shown, runtime)]
        Reading(learner, runtime, sessions, sources).ask()


def _sources(shown: Sequence[Shown], runtime: str) -> Iterator[Source]:
    work = shown[0].work
    places = {id(event): place for place, event in enumerate(work.events)}
    failed = {event.call_id for event in work.events if event.is_error}
    edits = [
        (place, name)
        for place, event in enumerate(work.events)
        if event.kind == "tool_call" and event.call_id not in failed
        for name in file_names(RUNTIMES[runtime].sessions.edited_paths(event), work.started_in)
    ]
    for _, event, texts, _ in shown:
        near = (name for at, name in edits if abs(at - places[id(event)]) <= EVENTS_TO_AN_EDIT)
        recalled = work.recalled if event.role == "assistant" else []
        earlier = (it for it in recalled if it.timestamp <= event.timestamp)
        yield Source(
            mark=mark_of(event.timestamp, event.id),
            session_id=event.session_id,
            said_at=event.timestamp,
            started_in=work.started_in,
            is_persons=is_persons(event),
            texts=texts,
            files=tuple(dict.fromkeys(near)),
            reminders=[text for it in earlier for _, text in it.parts],
        )

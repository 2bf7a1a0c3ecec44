"""One call of the task `review`: its prompt, and the candidates that its reply comes to."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, StringConstraints, ValidationError

from agentctl.core.redaction import redact
from agentctl.core.times import now
from agentctl.core.words import words_of
from agentctl.learn.inbox import add_candidates
from agentctl.learn.learner import Learner
from agentctl.learn.review.anchors import finders, likest_statement
from agentctl.learn.review.noting import already_noted, note
from agentctl.model.budget import REVIEW_TASK
from agentctl.model.call import BadReply, ask_text, parse_reply
from agentctl.model.prompts import instructions, quoted
from agentctl.store.candidates import Candidate
from agentctl.store.journal.reviews import Review, review_log
from agentctl.store.pauses import acting

MAX_IDEAS = 10
MAX_TITLE_CHARS = 120
MAX_IDEA_CHARS = 1000
MAX_FILES = 20
# What a note must have in common with a sentence, to rest on one that it did not quote.
LEAST_SHARED_WORDS = 3
_OF_TURNS = "Does the person state a lasting rule or fact? If not, the list is empty. JSON alone:"
_OF_WORK = "For a lesson from the agent's own work, quote a call or a result. JSON alone:"

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Kind = Annotated[Literal["skill", "memory"], BeforeValidator(lambda it: str(it).strip().lower())]


class Idea(BaseModel):
    kind: Kind = "memory"
    title: Text
    idea: str = ""
    # 0.1.0's form: it must be found. A `quote` is only the model's best try.
    anchor: str | None = None
    quote: str = ""


class Ideas(BaseModel):
    # Checked one by one, so that a bad one does not cost the others.
    candidates: list[Any]


class Source(NamedTuple):
    """An event that is shown, and in which an anchor may lie."""

    mark: str
    session_id: str
    said_at: str
    started_in: str | None
    is_persons: bool
    # Redacted.
    texts: Sequence[str]
    files: tuple[str, ...] = ()
    # What the agent had looked up by then. To repeat that proves nothing.
    reminders: Sequence[str] = ()


class Reading:
    """`sessions` is what the model is shown. Notes of the sessions in `unseen` are not."""

    def __init__(
        self,
        learner: Learner,
        runtime: str,
        sessions: Sequence[Sequence[dict[str, str]]],
        sources: Sequence[Source],
        unseen: Collection[str] = (),
    ) -> None:
        self._learner, self._runtime, self._sources = learner, runtime, sources
        said = " ".join(it.get("person", "") for session in sessions for it in session)
        rows = already_noted(learner, runtime, {it.started_in or "" for it in sources}, said)
        self._known = [row for row in rows if row.session_id not in unseen]
        noted = [
            {"title": row.title[:MAX_TITLE_CHARS]}
            | ({"status": row.status} if row.status in ("rejected", "withdrawn") else {})
            for row in self._known
        ]
        self.prompt = "\n".join(
            [
                instructions("learn", "review"),
                quoted("already_noted", noted),
                *(quoted("session", session) for session in sessions),
                _OF_TURNS if all(it.is_persons for it in sources) else _OF_WORK,
            ]
        )

    def ask(self, at_night: bool = False) -> list[Candidate]:
        """The events count as reviewed only once their candidates are stored."""
        learner, runtime = self._learner, self._runtime
        ideas = _ideas_in(ask_text(learner, runtime, REVIEW_TASK, self.prompt))
        found = [line for idea in ideas[:MAX_IDEAS] for line in self._lines(idea)]
        lines = note(learner, runtime, found)
        with acting(learner.home.path):
            add_candidates(learner.home.path, lines, learner.problems)
            review_log(learner.home.path).append(
                Review(
                    runtime=runtime,
                    events=tuple(it.mark for it in self._sources),
                    candidates=tuple(dict.fromkeys(line.id for line in lines)),
                    dropped=len(ideas) - len({line.title for line in lines}),
                    at_night=at_night,
                )
            )
        return lines

    def _lines(self, reply: object) -> Iterator[Candidate]:
        try:
            idea = Idea.model_validate(reply)
        except ValidationError:
            return
        title = redact(" ".join(idea.title.split()))[:MAX_TITLE_CHARS]
        is_exact = idea.anchor is not None
        for source, anchor in self._holders(idea.anchor or "") if is_exact else self._grounds(idea):
            yield Candidate(
                id="",
                created_at=now(),
                runtime=self._runtime,
                kind=idea.kind,
                title=title,
                idea=redact(idea.idea.strip())[:MAX_IDEA_CHARS] or title,
                session_id=source.session_id,
                anchor=anchor,
                files=source.files[-MAX_FILES:],
                cwd=source.started_in,
                said_at=source.said_at or None,
                source="review",
            )

    def _grounds(self, idea: Idea) -> list[tuple[Source, str]]:
        """A small model words a lesson well, and then quotes the wrong turn, or none."""
        words, holders = words_of(f"{idea.title} {idea.idea}"), self._holders(idea.quote)
        likest = [
            (*likest_statement(text, words), source)
            for source in reversed(self._sources)
            for text in source.texts
            if source.is_persons
        ]
        shared, sentence, source = max(likest, key=lambda it: it[0], default=(0, "", None))
        # What is quoted from a tool or from the agent must not pass for the person's.
        if not source or shared < LEAST_SHARED_WORDS or any(not it.is_persons for it, _ in holders):
            return holders
        if any(it is source or 2 * len(words & words_of(own)) > shared for it, own in holders):
            return holders
        return [(source, sentence)]

    def _holders(self, quotation: str) -> list[tuple[Source, str]]:
        """In each session, the last event that holds it. A person's own words come first."""
        # A model that quotes an earlier note has corrected no typo of this person's.
        is_copied = any(quotation in (row.title, row.anchor) for row in self._known)
        quotation = quotation.strip()
        for is_persons in (True, False):
            sources = [it for it in self._sources if it.is_persons == is_persons]
            for find in finders(quotation, forgives_typos=is_persons and not is_copied):
                held = {
                    source.session_id: (source, own)
                    for source in sources
                    for own in filter(None, map(find, source.texts))
                    if not any(own in text for text in source.reminders)
                }
                if held:
                    return list(held.values())
        return []


def _ideas_in(reply: str) -> list[Any]:
    """A small model may leave out the last brace, the object around its list, or the list."""
    try:
        return parse_reply(reply.rstrip() + "}" * reply.rstrip().endswith("]"), Ideas).candidates
    except BadReply:
        with suppress(ValueError, RecursionError):
            bare = json.loads(reply.strip().strip("`").removeprefix("json"))
            ideas = bare if isinstance(bare, list) else [bare]
            if all(isinstance(it, dict) and it.keys() & {"anchor", "quote"} for it in ideas):
                return parse_reply(json.dumps({"candidates": ideas}), Ideas).candidates
        raise

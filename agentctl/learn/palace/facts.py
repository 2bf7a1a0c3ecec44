"""The agent's recurring issues and live skills, in MemPalace's knowledge graph."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from agentctl.core.times import now
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Learned
from agentctl.store.journal.diary import gap_log
from agentctl.store.withdrawn import Withdrawn

if TYPE_CHECKING:
    from agentctl.learn.palace.client import Palace

MOST_FACTS = 200
_ISSUE, _SKILL = "recurring_issue", "authored_skill"
# MemPalace's own limit.
_NAME_CHARS = 128

# By predicate and object, the time since which it holds.
Facts = Mapping[tuple[str, str], str]


class _Fact(Struct):
    predicate: str
    object: str
    valid_from: str | None = None
    valid_to: str | None = None


def true_facts(learner: Learner, learned: Learned, excluded: set[str]) -> Facts:
    home, problems = learner.home.path, learner.problems
    gaps = list(gap_log(home).read(problems))
    hidden = {entry.gap for entry in gaps if not excluded.isdisjoint(entry.sessions)}
    facts = {
        (_ISSUE, entry.recurring.replace("\0", " ")): entry.at
        for entry in gaps
        if entry.recurring and entry.gap not in hidden
    }
    facts |= {
        (_SKILL, key.name): change.at
        for key in learned.usable()
        if key.kind == "skill"
        for change, _ in learned.history.get(key, [])[-1:]
    }
    withdrawn = Withdrawn(home, problems)
    return {
        (predicate, text[:_NAME_CHARS]): at
        for (predicate, text), at in facts.items()
        if not withdrawn.is_quoted_in(text)
    }


async def keep_facts(palace: "Palace", agent: str, facts: Facts, adds: bool) -> None:
    """MemPalace cannot delete a fact, only end it. It is asked what it has, since erasing a
    session takes the words of its facts out of the journal."""
    reply = await palace.read("kg_query", entity=agent, direction="outgoing")
    held = {
        _identity(it.predicate, it.object): it
        for it in msgspec.convert(reply.get("facts", []), list[_Fact])
        if it.predicate in (_ISSUE, _SKILL) and not it.valid_to
    }
    true = {_identity(*it) for it in facts}
    for fact in (it for identity, it in held.items() if identity not in true):
        ended = max(f"{now()[:19]}Z", fact.valid_from or "")
        words = {"subject": agent, "predicate": fact.predicate, "object": fact.object}
        await palace.call("kg_invalidate", **words, ended=ended)
    missing = [it for it in facts.items() if adds and _identity(*it[0]) not in held]
    for (predicate, text), at in missing[-MOST_FACTS:]:
        words = {"subject": agent, "predicate": predicate, "object": text}
        await palace.call("kg_add", **words, valid_from=at[:10])


def _identity(predicate: str, text: str) -> tuple[str, str]:
    """MemPalace takes two names for one if they differ only so."""
    return predicate, text.strip().lower().replace(" ", "_").replace("'", "")

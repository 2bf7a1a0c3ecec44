"""The weekly pass that stages merges of learned skills which are near duplicates."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import combinations
from pathlib import Path
from typing import Annotated, Literal

from agentctl.core.redaction import redact
from agentctl.core.times import format_time, horizon
from agentctl.core.words import likeness, words_of
from agentctl.learn.compose.asking import CannotAnswer, asking, would_ask
from agentctl.learn.compose.drafting import Draft, Text, Word
from agentctl.learn.learner import Learner
from agentctl.learn.lessons import policy
from agentctl.learn.lessons.decisions import stage
from agentctl.learn.lessons.learned import Learned, Lesson, scheduled_files
from agentctl.learn.lessons.policy import Ruling
from agentctl.model.call import ask_model
from agentctl.model.prompts import instructions, quoted
from agentctl.store.journal.changes import version_of
from agentctl.store.journal.diary import DreamOutcome
from agentctl.store.journal.skill_states import standings
from agentctl.store.journal.spend import spend_log
from agentctl.store.journal.verdicts import Proposal, verdict_log

MOST_PAIRS = 3
ALIKE = 0.5
WEEK = timedelta(days=6, hours=12)


class Merged(Draft):
    action: Annotated[Literal["merge", "keep"], Word]
    reason: Text = ""


def merge(learner: Learner) -> Iterator[DreamOutcome]:
    home, problems = learner.home.path, learner.problems
    if not learner.settings.merge_weekly:
        return
    last_week = format_time(datetime.now(UTC) - WEEK)
    # A runtime that was logged out has not had its turn. The model command's, None, is for all.
    done = {
        call.via
        for call in spend_log(home).read(problems)
        if (call.task, call.phase) == ("merge", "answered") and last_week < call.at < horizon()
    }
    for pair in () if None in done else _pairs(learner, done):
        title = f"Merge {pair[0].key.name} and {pair[1].key.name}"
        with learner.within(learner.folder_of(pair[0].key.runtime, (), pair[0].path)):
            ruling = _decide(learner, pair)
        if ruling is None:
            yield DreamOutcome(phase="merge", result="would_merge", name=title)
        elif ruling.status == "pending":
            yield DreamOutcome(phase="merge", result="pending", name=title, reason=ruling.reason)
        else:
            yield stage(learner, "merge", _id_of(pair), pair[0].key, title, ruling, "tune")


def _pairs(learner: Learner, done: set[str | None]) -> list[tuple[Lesson, Lesson]]:
    """Each skill is in one at most. A pair is asked about once, until either of them changes."""
    home, problems = learner.home.path, learner.problems
    pinned = {key for key, standing in standings(home, problems).items() if standing.pinned}
    decided = {verdict.candidate for verdict in verdict_log(home).read(problems)}
    words = {
        lesson: words_of(f"{key.name} {lesson.description} {lesson.body}")
        for key, lesson in Learned(learner).usable().items()
        if key.kind == "skill"
        and key.runtime not in done
        and not (lesson.is_edited or key[1:] in pinned)
    }
    together = ((a, b) for a, b in combinations(words, 2) if _place(a) == _place(b))
    scored = [(likeness(words[a], words[b]), (a, b)) for a, b in together]
    alike = [
        (a, b)
        for score, (a, b) in sorted(scored, key=lambda entry: -entry[0])
        if score >= ALIKE and _id_of((a, b)) not in decided
    ]
    # A merge takes a name away, and a job that calls for it would fail.
    taken = (
        scheduled_files(learner.ask_unscreened("skills", usage=True), problems) if alike else None
    )
    pairs: list[tuple[Lesson, Lesson]] = []
    for a, b in alike:
        files = {os.path.realpath(it.path) for it in (a, b)}
        if taken is not None and taken.isdisjoint(files):
            taken |= files
            pairs.append((a, b))
    return pairs[:MOST_PAIRS]


def _place(skill: Lesson) -> tuple[str, Path, str | None]:
    """Another account or profile does not load it, and another project may disagree with it."""
    return skill.key.runtime, skill.path.parents[1], skill.project


def _id_of(pair: tuple[Lesson, Lesson]) -> str:
    return "c-" + version_of(" ".join(sorted(it.version for it in pair)).encode())[:10]


def _prompt(pair: tuple[Lesson, Lesson]) -> str:
    skills = [
        {
            "name": it.key.name,
            "description": redact(it.description),
            "body": redact(it.body)[:20_000],
        }
        for it in pair
    ]
    return f"{instructions('learn', 'merge')}\n\n{quoted('skills', skills)}"


def _decide(learner: Learner, pair: tuple[Lesson, Lesson]) -> Ruling | None:
    """None in a dry run."""
    if learner.dry_run:
        would_ask(learner, pair[0].key.runtime, "merge", [_prompt(pair)])
        return None
    try:
        with asking(learner, pair[0].key.runtime):
            reply = ask_model(learner, pair[0].key.runtime, "merge", _prompt(pair), Merged)
    except CannotAnswer as error:
        return Ruling("pending", error.message)
    if reply.action == "keep":
        return Ruling("rejected", reply.reason[:500] or "they are for different tasks")
    proposal = Proposal(
        action="merge",
        kind="skill",
        runtime=pair[0].key.runtime,
        name=reply.name,
        description=" ".join(reply.description.split()),
        body=reply.body,
        said_at=max((it.said_at for it in pair if it.said_at), default=None),
        based_on={it.key.name: it.version for it in pair},
        sessions=tuple(dict.fromkeys(pair[0].sessions + pair[1].sessions)),
    )
    why = reply.reason[:500] or "they are near duplicates"
    return policy.on_merge(proposal, (it.body for it in pair), why)

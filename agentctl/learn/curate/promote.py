"""The home's half of `library promote`: a live lesson, with no words of its sessions."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from agentctl.core.errors import BadInput
from agentctl.core.problems import Problems
from agentctl.learn.curate.quotations import Typed
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Learned, Lesson
from agentctl.learn.mined_gap import IDEAS
from agentctl.learn.results import Exported
from agentctl.runtimes.knowledge import has_added_files
from agentctl.search.history import History
from agentctl.store.candidates import Candidate, all_sightings
from agentctl.store.journal.verdicts import LessonName
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.verbs.gaps.phrases import correction_in
from agentctl.verbs.recurrence import lives
from agentctl.verbs.troubles import (
    MAX_TROUBLES,
    Moment,
    Troubles,
    fault_named,
    moments_in,
    words_named,
)

# Of the sessions that showed its trouble, the latest so many are read.
_MOST_SESSIONS = 50


def export(learner: Learner, name: str, runtime: str | None, description: str | None) -> Exported:
    lesson = _promotable(learner, name, runtime)
    evidence = _evidence(learner, lesson)
    sessions = {*lesson.sessions, *(it.session_id for it in evidence)}
    moments = _moments(learner, sessions)
    anchors = (it.anchor for it in evidence if it.source != "mined")
    typed = Typed([*(it.text for it in moments if not it.fault), *anchors], sessions)
    about = " ".join((lesson.description if description is None else description).split())
    body, dropped = typed.without_citations(_without_description(lesson))
    for part, text, hint in (
        ("description", about, "give it other words with --description"),
        ("body", body, f"reword it in {lesson.path}, on the agent's host"),
    ):
        if quoted := typed.quotation_in(text):
            raise _refusal(lesson, f"its {part} quotes a session: {quoted!r}", hint)
    troubles = _troubles(lesson, evidence, moments, f"{about}\n{body}")
    return Exported(
        kind=lesson.key.kind,
        runtime=lesson.key.runtime,
        name=lesson.key.name,
        type=lesson.type,
        description=about,
        body=body,
        project=lesson.project and _from_home(lesson.project, learner.home.path),
        sessions=lesson.sessions,
        troubles=tuple(dict.fromkeys(troubles))[:MAX_TROUBLES],
        lines_dropped=dropped,
    )


def _promotable(learner: Learner, name: str, runtime: str | None) -> Lesson:
    learned, agent = Learned(learner), learner.home.agent
    key = learned.key_named(name, runtime)
    lesson = learned.live.get(key)
    sessions = (
        lesson.sessions if lesson else [s for it in learned.lineage(key) for s in it.sessions]
    )
    if bad := withdrawn_sessions(learner.home.path, learner.problems).intersection(sessions):
        raise BadInput(
            f"cannot promote {key.name!r}: it came from session {min(bad)}, which was withdrawn",
            hint="write it by hand, and use `agentctl library add`",
            code="cannot_promote",
        )
    if not lesson:
        raise BadInput(
            f"cannot promote {key.name!r}: it is no longer in place",
            hint=f"run `agentctl curate restore {agent} {key.name}` first",
            code="cannot_promote",
        )
    if learned.is_excluded(lesson):
        cause = "it was learned in a project of exclude_projects"
        raise _refusal(lesson, cause, "write it by hand, and use `agentctl library add`")
    if key.kind == "skill" and has_added_files(lesson.path):
        cause = "a person has added files to its folder"
        raise _refusal(lesson, cause, "copy the folder, and use `agentctl library add`")
    return lesson


def _refusal(lesson: Lesson, cause: str, hint: str) -> BadInput:
    message = f"cannot promote {lesson.key.name!r}: {cause}"
    return BadInput(message, hint=hint, code="cannot_promote")


def _without_description(lesson: Lesson) -> str:
    """Where a runtime shows no front matter, a memory's body opens with its description."""
    return lesson.body.removeprefix(f"{lesson.description}\n\n")


def _evidence(learner: Learner, lesson: Lesson) -> list[Candidate]:
    """The sightings of the candidates whose idea it holds, newest first."""
    home = learner.home.path
    life = lives(home, learner.problems).get(LessonName(*lesson.key))
    barred = learner.barred_sessions()
    lines = {
        (line.session_id, line.anchor): line
        for _, line in sorted(all_sightings(home, learner.problems), key=lambda it: it.time)
        if life and line.id in life.candidates and line.anchor and line.session_id not in barred
    }
    return list(reversed(lines.values()))[:_MOST_SESSIONS]


def _moments(learner: Learner, sessions: set[str]) -> list[Moment]:
    # What is wrong with the transcripts of other sessions has no bearing on this.
    history = History(learner.home, Problems(learner.home.agent, learner.problems.seconds_left()))
    history.transcripts = [it for it in history.transcripts if history.session_id(it) in sessions]
    return history.collect(moments_in)


def _troubles(
    lesson: Lesson, evidence: Sequence[Candidate], moments: Sequence[Moment], published: str
) -> Iterator[str]:
    """Only those that would have been found in its own evidence: others would count as quiet."""
    for line in evidence:
        own = [it for it in moments if it.session_id == line.session_id] or _recalled(line)
        for moment in own:
            if line.anchor not in moment.text and moment.text not in line.anchor:
                continue
            trouble = moment.fault
            # A skill is also learned from a request that went well, which is no trouble.
            if not trouble and (moment.is_correction or lesson.key.kind == "memory"):
                trouble = (line.source != "mined" and words_named(line.anchor, published)) or None
            if trouble and Troubles([trouble]).is_met_in(moment):
                yield trouble


def _recalled(line: Candidate) -> list[Moment]:
    """What a sighting itself tells, once the runtime has deleted its transcript."""
    moment = Moment(line.session_id, line.said_at or "", line.anchor)
    if line.source != "mined":
        return [moment._replace(is_correction=True)] if correction_in(line.anchor) else []
    fault = line.idea.startswith(IDEAS["failure"]) and fault_named(line.anchor)
    return [moment._replace(fault=fault)] if fault else []


def _from_home(project: str, home: Path) -> str:
    for top in (home, Path(os.path.realpath(home))):
        if Path(project).is_relative_to(top):
            return f"~/{Path(project).relative_to(top)}".removesuffix("/.")
    return project

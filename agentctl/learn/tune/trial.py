"""One trial: an edit is found or given, put to the gate, and staged if it has earned that."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.frontmatter import parse_document
from agentctl.core.projects import Scope
from agentctl.core.redaction import redact
from agentctl.core.signature import digest_of
from agentctl.learn.curate.candidates import adopt
from agentctl.learn.learner import Learner
from agentctl.learn.lessons import policy
from agentctl.learn.lessons.decisions import stage
from agentctl.learn.lessons.learned import Lesson
from agentctl.learn.lessons.persons_file import PersonsFile, place_of
from agentctl.learn.lessons.transaction import writing
from agentctl.learn.tune.back_end import BackEnd
from agentctl.learn.tune.gate import LEAST_HELD_OUT, result_of
from agentctl.learn.tune.reflect import edited
from agentctl.learn.tune.replay import compare, replay
from agentctl.learn.tune.task_sets import Split, marks_of, split
from agentctl.store.journal.verdicts import (
    Proposal,
    Result,
    Scores,
    Trial,
    Verdict,
    trial_log,
    verdict_log,
    verdict_on,
)
from agentctl.store.pauses import Paused
from agentctl.store.tasks import TuningTask

REASONS: dict[Result, str] = {
    "passed": "passed the gate",
    "no_gain": "no gain that can be told from noise",
    "regressed": "a gain, but regressions are forbidden",
    "unverified": f"unverified, with fewer than {LEAST_HELD_OUT} held-out tasks",
}


class Tried(NamedTuple):
    trial: Trial
    old: Proposal
    new: Proposal | None = None
    error: AgentctlError | None = None


def split_for(learner: Learner, lesson: Lesson, tasks: Sequence[TuningTask]) -> Split:
    """A person's file is known by its path, whichever runtime it is tuned for."""
    path = _place(learner, lesson)
    earlier = (
        it
        for it in trial_log(learner.home.path).read(learner.problems)
        if (it.path == path if it.path else (it.kind, it.runtime, it.name) == lesson.key)
    )
    return split(tasks, earlier)


def _place(learner: Learner, lesson: Lesson) -> str | None:
    return place_of(learner.home.path, lesson.path) if lesson.is_edited else None


def tune(learner: Learner, lesson: Lesson, sides: Split, back_end: BackEnd | None = None) -> Tried:
    file = PersonsFile.of(lesson.path, lesson.text) if lesson.is_edited else None
    runtime, home = back_end or (lesson.key.runtime, learner.home)

    def find(old: Proposal) -> Proposal | str:
        replays = [replay(learner, old, task) for task in sides.training]
        if not (failures := [each for each in replays if each.faults]):
            return "no training task fails" if replays else "there is no task to train on"
        new = edited(learner, old, failures, file)
        return "the model proposed no edit" if new.body == old.body else new

    with learner.within(home):
        trial, old, new, error = _try(learner, lesson, sides, find, runtime)
    new = new and replace(new, runtime=lesson.key.runtime)
    ruling = new and policy.on_tuned(trial, old.body, new, (it.task for it in sides.training))
    if new and ruling and not learner.dry_run:
        id = f"c-{digest_of(lesson.version, new.body, trial.at)}"
        stage(learner, "tune", id, lesson.key, f"Tune {lesson.key.name}", ruling, "tune")
        trial = replace(trial, candidate=id, status=ruling.status, reason=ruling.reason)
    return Tried(_concluded(learner, trial), old, new, error)


def gate_update(learner: Learner, lesson: Lesson, sides: Split, staged: Verdict) -> Tried:
    """For an edit that compose has staged."""
    home, problems, proposal = learner.home.path, learner.problems, staged.proposal
    assert proposal
    tried = _try(learner, lesson, sides, lambda _: proposal, lesson.key.runtime)
    trial = replace(tried.trial, candidate=staged.candidate)
    status = policy.after_the_gate(trial.result)
    with writing(home, problems):
        # A person may have decided while the tasks were replayed.
        if verdict_on(home, staged.candidate, problems) == staged:
            trial = replace(trial, status=status)
            scored = replace(proposal, scores=trial.scores)
            verdict = Verdict(
                candidate=staged.candidate, status=status, reason=trial.reason, proposal=scored
            )
            verdict_log(home).append(verdict)
    return tried._replace(trial=_concluded(learner, trial))


def as_it_stands(learner: Learner, lesson: Lesson) -> Proposal:
    kind, runtime, name = lesson.key
    text = Proposal(
        action="update",
        kind=kind,
        runtime=runtime,
        name=name,
        description=lesson.description,
        body=lesson.body,
        type=lesson.type,
        based_on={name: lesson.version},
        sessions=lesson.sessions,
    )
    if path := _place(learner, lesson):
        version = PersonsFile.of(lesson.path, lesson.text).version
        scope: Scope = "project" if lesson.project else "everywhere"
        return replace(text, path=path, based_on={name: version}, scope=scope, cwd=lesson.project)
    document = parse_document(lesson.text.decode(errors="replace"), lesson.path)
    return replace(text, anchor=document.stamp("anchor") or "")


def _try(
    learner: Learner,
    lesson: Lesson,
    sides: Split,
    find: Callable[[Proposal], Proposal | str],
    through: str,
) -> Tried:
    """A text is replayed through its `runtime`, so those that it returns have `through`."""
    calls_before, (kind, runtime, name) = learner.calls, lesson.key
    old = replace(as_it_stands(learner, lesson), runtime=through)

    def trial(result: Result, reason: str, scores: Scores | None = None) -> Trial:
        return Trial(
            kind=kind,
            runtime=runtime,
            name=name,
            result=result,
            reason=f"{reason}: {scores.in_words()}" if scores else reason,
            scores=scores,
            calls=learner.calls - calls_before,
            training=marks_of(sides.training),
            held_out=marks_of(sides.held_out),
            drafted=sum(task.drafted for side in sides for task in side),
            path=old.path,
        )

    try:
        if isinstance(new := find(old), str):
            return Tried(trial("no_edit", new), old)
        if not sides.held_out:
            return Tried(trial("unverified", REASONS["unverified"]), old, new)
        scores = compare(learner, old, new, sides.held_out)
    except Paused:
        raise
    except AgentctlError as error:
        return Tried(trial("failed", f"the gate failed: {redact(error.message)}"), old, error=error)
    result = result_of(scores, learner.settings.tune_regressions)
    return Tried(trial(result, REASONS[result], scores), old, new)


def _concluded(learner: Learner, trial: Trial) -> Trial:
    if trial.candidate and policy.has_earned_adoption(trial, learner.settings):
        with learner.reporting(f"adopting {trial.candidate}"):
            adopt(learner, trial.candidate)
            trial = replace(trial, status="composed")
    if not learner.dry_run:
        trial_log(learner.home.path).append(trial)
    return trial

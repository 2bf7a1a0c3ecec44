"""One trial: an edit is found or given, put to the gate, and staged if it has earned that."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace
from pydantic import BaseModel

from agentctl.core.errors import AgentctlError
from agentctl.core.frontmatter import parse_document
from agentctl.core.redaction import redact
from agentctl.core.signature import digest_of
from agentctl.learn.compose.drafting import Text
from agentctl.learn.curate.candidates import adopt
from agentctl.learn.learner import Learner
from agentctl.learn.lessons import policy
from agentctl.learn.lessons.decisions import stage
from agentctl.learn.lessons.form import faults_of
from agentctl.learn.lessons.learned import Lesson
from agentctl.learn.lessons.transaction import writing
from agentctl.learn.tune.gate import LEAST_HELD_OUT, REPLAYS, result_of
from agentctl.learn.tune.replay import Replay, calls_for, compare, replay
from agentctl.learn.tune.task_sets import Split, marks_of, split
from agentctl.model.budget import check_room_to_tune
from agentctl.model.call import BadReply, ask_model
from agentctl.model.prompts import instructions, quoted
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

MOST_EDITS = 4
MOST_EDIT_CHARS = 500
MOST_FAILURES = 20
ATTEMPTS = 2
_SHOWN_CHARS = 1200
REASONS: dict[Result, str] = {
    "passed": "passed the gate",
    "no_gain": "no gain that can be told from noise",
    "regressed": "a gain, but regressions are forbidden",
    "unverified": f"unverified, with fewer than {LEAST_HELD_OUT} held-out tasks",
}


class _Edit(BaseModel):
    old: Text = ""
    new: Text = ""


class _Edits(BaseModel):
    edits: list[_Edit]


def edited(learner: Learner, text: Proposal, failures: Sequence[Replay]) -> Proposal:
    """A faulty reply is sent back once. Raises BadReply."""
    shown = [
        {
            "request": redact(failure.task.task)[:_SHOWN_CHARS],
            "answer": failure.reply[:_SHOWN_CHARS],
            "failed": redact("; ".join(failure.faults))[:_SHOWN_CHARS],
        }
        for failure in failures[:MOST_FAILURES]
    ]
    parts = [
        instructions("learn", "reflect"),
        quoted("preferences", learner.settings.preferences),
        quoted("text", {"kind": text.kind, "name": text.name, "body": redact(text.body)}),
        quoted("failures", shown),
    ]

    def attempt() -> Proposal:
        reply = ask_model(learner, text.runtime, "reflect", "\n\n".join(parts), _Edits)
        new = _with(text, reply.edits[:MOST_EDITS])
        # So that withdrawing one of them takes the edit back.
        shown_from = (it for failure in failures[:MOST_FAILURES] for it in failure.task.sessions)
        return replace(new, sessions=tuple(dict.fromkeys((*text.sessions, *shown_from))))

    try:
        return attempt()
    except BadReply as error:
        parts.append(quoted("your_last_reply_was_refused", error.cause))
        return attempt()


def _with(text: Proposal, edits: Sequence[_Edit]) -> Proposal:
    body = text.body
    for edit in edits:
        if max(len(edit.old), len(edit.new)) > MOST_EDIT_CHARS:
            raise BadReply(f"an edit is longer than {MOST_EDIT_CHARS} characters", "")
        if edit.old and body.count(edit.old) != 1:
            raise BadReply(f"{edit.old[:80]!r} is not in the text exactly once", "")
        body = body.replace(edit.old, edit.new) if edit.old else _added(body, edit.new)
    new = replace(text, body=body)
    if faults := faults_of(new):
        raise BadReply("; ".join(faults), "")
    return new


def _added(body: str, line: str) -> str:
    """To a skill's rules, or to the end of a memory."""
    if line.removeprefix("- ") in ("", *(it.removeprefix("- ") for it in body.split("\n"))):
        return body
    rules = re.search(r"(?ims)^## +Rules:? *$.*?(?=\s*^## |\s*\Z)", body)
    if not rules:
        return f"{body.rstrip()}\n{line}"
    return f"{rules.string[: rules.end()]}\n- {line.removeprefix('- ')}{body[rules.end() :]}"


class Tried(NamedTuple):
    trial: Trial
    old: Proposal
    new: Proposal | None = None
    error: AgentctlError | None = None


def split_for(learner: Learner, lesson: Lesson, tasks: Sequence[TuningTask]) -> Split:
    trials = trial_log(learner.home.path).read(learner.problems)
    return split(tasks, (it for it in trials if (it.kind, it.runtime, it.name) == lesson.key))


def most_calls(sides: Split, is_edit_given: bool = False) -> int:
    to_find = 0 if is_edit_given else calls_for(sides.training) + ATTEMPTS
    return to_find + 2 * REPLAYS * calls_for(sides.held_out)


def tune(learner: Learner, lesson: Lesson, sides: Split) -> Tried:
    def find(old: Proposal) -> Proposal | str:
        replays = [replay(learner, old, task) for task in sides.training]
        if not (failures := [each for each in replays if each.faults]):
            return "no training task fails" if replays else "there is no task to train on"
        new = edited(learner, old, failures)
        return "the model proposed no edit" if new.body == old.body else new

    check_room_to_tune(learner.home.path, learner.settings, most_calls(sides), learner.problems)
    trial, old, new, error = _try(learner, lesson, sides, find)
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
    tried = _try(learner, lesson, sides, lambda _: proposal)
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


def as_it_stands(lesson: Lesson) -> Proposal:
    kind, runtime, name = lesson.key
    return Proposal(
        action="update",
        kind=kind,
        runtime=runtime,
        name=name,
        description=lesson.description,
        body=lesson.body,
        type=lesson.type,
        based_on={name: lesson.version},
        sessions=lesson.sessions,
        anchor=parse_document(lesson.text.decode(errors="replace"), lesson.path).stamp("anchor")
        or "",
    )


def _try(
    learner: Learner, lesson: Lesson, sides: Split, find: Callable[[Proposal], Proposal | str]
) -> Tried:
    calls_before, (kind, runtime, name) = learner.calls, lesson.key
    old = as_it_stands(lesson)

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

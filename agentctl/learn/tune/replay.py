"""Having a model answer a task under a skill or a memory, with no tools, and judging the answer."""

from collections.abc import Sequence
from typing import NamedTuple

import regex
from msgspec.structs import replace
from pydantic import BaseModel, Field

from agentctl.core.errors import BadInput
from agentctl.core.redaction import redact
from agentctl.learn.compose.drafting import Text
from agentctl.learn.learner import Learner
from agentctl.learn.tune.gate import REPLAYS, scores_of
from agentctl.model.budget import ModelUnavailable
from agentctl.model.call import ask_model, ask_text
from agentctl.model.prompts import instructions, quoted
from agentctl.store.journal.verdicts import Proposal, Scores
from agentctl.store.tasks import MAX_TEXT_CHARS, Check, TuningTask

_SECONDS_FOR_A_REGEX = 2
_WANTS = {
    "contains": "contain `{}`",
    "not_contains": "avoid `{}`",
    "regex": "match the regular expression `{}`",
    "section_present": "have a section headed `{}`",
    "max_chars": "be at most {} characters long",
    "min_chars": "be at least {} characters long",
}


class Replay(NamedTuple):
    task: TuningTask
    reply: str
    # What it failed to do, redacted. Each finishes the words "The answer must".
    faults: list[str]
    # Why a model judged that it does not meet the rubric.
    objection: str = ""


class _Judged(BaseModel):
    passed: bool = Field(alias="pass")
    reason: Text = ""


def replay_prompt(text: Proposal, task: TuningTask) -> str:
    about = f"{text.name}: {text.description}\n\n{text.body}"
    parts = [instructions("learn", "replay"), f"<{text.kind}>\n{redact(about)}\n</{text.kind}>"]
    return "\n\n".join([*parts, f"<request>\n{redact(task.task)}\n</request>"])


def judge_prompt(task: TuningTask, reply: str) -> str:
    record = {"request": task.task, "rubric": task.judge.rubric, "earlier": task.outcome}
    record = {name: redact(value) for name, value in record.items()} | {"answer": reply}
    return f"{instructions('learn', 'judge')}\n\n{quoted('case', record)}"


def replay(learner: Learner, text: Proposal, task: TuningTask) -> Replay:
    prompt = replay_prompt(text, task)
    reply = ask_text(learner, text.runtime, "replay", prompt).replace("\r\n", "\n").strip()
    if not reply:
        # It would pass every `not_contains`, and fail all else for a cause that is not the text's.
        raise ModelUnavailable("the model gave an empty reply", hint="check the model")
    faults = [_want_of(it) for it in task.judge.checks if not holds(it, reply)]
    reply = redact(reply)[:MAX_TEXT_CHARS]
    if task.judge.kind == "rubric":
        judged = ask_model(learner, text.runtime, "judge", judge_prompt(task, reply), _Judged)
        if not judged.passed:
            return Replay(task, reply, [*faults, wants_of(task)[-1]], redact(judged.reason))
    return Replay(task, reply, faults)


def wants_of(task: TuningTask) -> list[str]:
    """All that its answer must do, with the rubric last."""
    rubric = [f"meet this rubric: {redact(task.judge.rubric)}"] * (task.judge.kind == "rubric")
    return [*map(_want_of, task.judge.checks), *rubric]


def _want_of(check: Check) -> str:
    return _WANTS[check.op].format(redact(str(check.arg)))


def compare(learner: Learner, old: Proposal, new: Proposal, tasks: Sequence[TuningTask]) -> Scores:
    """The sides take turns, so that a model which drifts in the night favours neither."""
    passes: list[list[int]] = [[0] * len(tasks), [0] * len(tasks)]
    for round in range(REPLAYS):
        for number, task in enumerate(tasks):
            for side in (0, 1) if (round + number) % 2 else (1, 0):
                passes[side][number] += not replay(learner, (old, new)[side], task).faults
    return replace(scores_of(*passes), drafted=sum(task.drafted for task in tasks))


def holds(check: Check, reply: str) -> bool:
    arg = str(check.arg)
    match check.op:
        case "contains":
            return arg.casefold() in reply.casefold()
        case "not_contains":
            return arg.casefold() not in reply.casefold()
        case "max_chars":
            return len(reply) <= int(arg)
        case "min_chars":
            return len(reply) >= int(arg)
        case "section_present":
            title = regex.escape(arg.strip("#*: "))
            # As a heading, in bold, or as a label with its colon.
            shapes = rf"#+ [^\n]*?(?<!\w){title}(?!\w)|(\*\*|__){title}:?(\*\*|__)|{title}:"
            return _is_found(rf"(?i)^ *(?:{shapes})", reply)
    return _is_found(arg, reply)


def _is_found(pattern: str, reply: str) -> bool:
    try:
        return bool(regex.search(pattern, reply, regex.MULTILINE, timeout=_SECONDS_FOR_A_REGEX))
    except TimeoutError:
        raise BadInput(
            f"the regex {pattern[:80]!r} ran for more than {_SECONDS_FOR_A_REGEX} seconds",
            hint="simplify it in the task file",
            code="bad_tasks",
        ) from None

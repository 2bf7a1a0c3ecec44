"""What a trial needs, worked out before any call is made."""

from collections.abc import Sequence

from agentctl.core.figures import estimated_tokens
from agentctl.learn.tune.gate import LEAST_HELD_OUT, LEAST_TASKS, REPLAYS
from agentctl.learn.tune.reflect import ATTEMPTS, MOST_EDIT_CHARS, MOST_EDITS, reflect_prompt
from agentctl.learn.tune.replay import Replay, judge_prompt, replay_prompt, wants_of
from agentctl.learn.tune.task_sets import Split
from agentctl.model.budget import Spend
from agentctl.model.call import tokens_of
from agentctl.store.journal.verdicts import Proposal
from agentctl.store.tasks import TuningTask

# What a reply is taken to be: about 400 tokens.
_REPLY = "x" * 1200


def tasks_lacking(sides: Split) -> int:
    """With so many more, an edit could pass. One that was trained on is never held out."""
    if (lacking := LEAST_HELD_OUT - len(sides.held_out)) <= 0:
        return 0
    return max(lacking, LEAST_TASKS - sum(map(len, sides)))


def cost_of(sides: Split, old: Proposal, preferences: str, given: Proposal | None = None) -> Spend:
    """The calls at most, and an estimate of their tokens. `given` is an edit that is known."""
    longest = estimated_tokens("x" * MOST_EDITS * MOST_EDIT_CHARS)
    parts = [_replays(text, sides.held_out) for text in (old, given or old)] * REPLAYS
    if not given:
        # At worst, every task fails in a way of its own.
        failures = [Replay(it, _REPLY, wants_of(it), it.task[:200]) for it in sides.training]
        asking = tokens_of(reflect_prompt(old, failures, preferences)) + longest
        parts += [_replays(old, sides.training), Spend(ATTEMPTS, ATTEMPTS * asking)]
    return Spend(sum(it.calls for it in parts), sum(it.tokens for it in parts))


def _replays(text: Proposal, tasks: Sequence[TuningTask]) -> Spend:
    prompts = [replay_prompt(text, task) for task in tasks]
    prompts += [judge_prompt(task, _REPLY) for task in tasks if task.judge.kind == "rubric"]
    return Spend(len(prompts), sum(tokens_of(it) + estimated_tokens(_REPLY) for it in prompts))

"""Lessons put in effect as the loop would, with no candidate and no model."""

from agentctl.learn.lessons.adoption import plan_for
from agentctl.learn.lessons.learned import Learned
from agentctl.learn.lessons.transaction import commit
from agentctl.store.journal.verdicts import Proposal
from tests.support.learning import learner_of
from tests.support.transcripts import SESSION


def live(box):
    return Learned(learner_of(box)).live.values()


def write(box, name="rule", **fields):
    """Creates the lesson, or updates the live one of that name."""
    learner = learner_of(box)
    based_on = {it.key.name: it.version for it in live(box) if it.key.name == name}
    usual = {"kind": "memory", "runtime": "claude", "type": "feedback", "cwd": "/srv/app"}
    text = {"description": "Use pnpm", "body": "Not npm.", "sessions": (SESSION,)}
    action = "update" if based_on else "create"
    proposal = Proposal(action=action, name=name, based_on=based_on, **usual | text | fields)
    commit(box.home, plan_for(learner, Learned(learner), proposal, "A test"), learner.problems)

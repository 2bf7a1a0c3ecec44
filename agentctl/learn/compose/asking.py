"""What a night knows of its model calls: who cannot answer, and what a dry run would ask."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from agentctl.learn.learner import Learner
from agentctl.model.budget import ModelUnavailable
from agentctl.model.call import tokens_of
from agentctl.model.route import model_for
from agentctl.store.journal.diary import PlannedCalls


class CannotAnswer(ModelUnavailable):
    """One runtime's model is out, and the run has reported it. The others may still answer."""


@contextmanager
def asking(learner: Learner, runtime: str) -> Iterator[None]:
    """Raises CannotAnswer if a call in the block fails, or at once if one has in this run."""
    model = model_for(learner.home, runtime, "compose").model
    # Each account has a login of its own, and the model command has one for all.
    login = None if learner.settings.model_command else (runtime, learner.home.runtime_home)
    if (login, model) not in learner.outages:
        try:
            yield
        except ModelUnavailable as error:
            # All runtimes share the budget.
            if error.code == "over_budget":
                raise
            learner.problems.error(error)
            learner.outages[login, model] = error
        else:
            return
    cause = learner.outages[login, model]
    raise CannotAnswer(cause.message, hint=cause.hint, code=cause.code)


def would_ask(learner: Learner, runtime: str, task: str, prompts: Iterable[str]) -> None:
    """A dry run's stand-in for the calls."""
    model, why = model_for(learner.home, runtime, task)
    via = None if learner.settings.model_command else runtime
    learner.planned += [
        PlannedCalls(
            task=task, runtime=runtime, model=model, why=why, via=via, calls=1, tokens=tokens_of(it)
        )
        for it in prompts
    ]

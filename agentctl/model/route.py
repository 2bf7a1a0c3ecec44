"""Which model a task would call. Nothing here calls or writes."""

from agentctl.core.home import Home
from agentctl.model.budget import REVIEW_TASK, THINK_TASKS
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.variables import Choice, ModelKey, choose


def model_for(home: Home, runtime: str, task: str) -> Choice:
    """The name that is sent, and why. `home.env` holds the settings that are in effect."""
    if runtime not in RUNTIMES:
        return Choice(None, f"{runtime} is no runtime that agentctl knows")
    key: ModelKey = "skill_model" if task == REVIEW_TASK else "cron_model"
    return choose(RUNTIMES[runtime], "model" if task in THINK_TASKS else key, home.env)

"""Which model a task would call, and with which variables. Nothing here calls or writes."""

from contextlib import suppress

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.model.budget import REVIEW_TASK, THINK_TASKS
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.access import Access, Obstacle, without_login
from agentctl.runtimes.variables import Choice, ModelKey, as_sent, choose
from agentctl.store.environment import env_file_variables
from agentctl.store.ledger.settings import settings_from


def model_for(home: Home, runtime: str, task: str, by_hook: bool | None = None) -> Choice:
    """The name that is sent, and why. `home.env` holds the settings that are in effect."""
    if runtime not in RUNTIMES:
        return Choice(None, f"{runtime} is no runtime that agentctl knows")
    choice = choose(RUNTIMES[runtime], model_key(task), home.env)
    if settings_from(home.env).model_command:
        return choice
    # The call itself will say what is wrong with the `env_file`.
    with suppress(AgentctlError):
        home = home_for(home, runtime, task, by_hook)
    return as_sent(RUNTIMES[runtime], choice, home)


def model_key(task: str) -> ModelKey:
    if task in THINK_TASKS:
        return "model"
    return "skill_model" if task == REVIEW_TASK else "cron_model"


def obstacle_to(home: Home, runtime: str, task: str) -> Obstacle | None:
    """What would have another model answer this task."""
    model = None if settings_from(home.env).model_command else model_for(home, runtime, task).model
    if not (model and (found := RUNTIMES[runtime].access.against_model(home, model))):
        return None
    key = model_key(task)
    return Obstacle(f"for `{key}`, {found.message}", found.fix.replace(" KEY ", f" {key} "))


def home_for(home: Home, runtime: str | None, task: str, by_hook: bool | None = None) -> Home:
    """With the `env_file`: over a job's variables, and under a session's. Raises AgentctlError.

    The runtime is None for the model command. A review is `by_hook` unless it says otherwise.
    """
    if not (task == REVIEW_TASK if by_hook is None else by_hook):
        own = without_login(home.env) if runtime and home.is_another_account else home.env
        return replace(home, env={**own, **_from_env_file(home, runtime)})
    try:
        spare = _from_env_file(home, runtime)
    except AgentctlError:
        # A session that needs nothing from the file is not held up by it.
        if runtime is None or RUNTIMES[runtime].setup.has_login(home):
            return home
        raise
    added = (RUNTIMES[runtime].access if runtime else Access()).fallback(home, spare)
    missing = {name: value for name, value in added.items() if not home.env.get(name)}
    return replace(home, env={**home.env, **missing})


def _from_env_file(home: Home, runtime: str | None) -> dict[str, str]:
    """Accounts share the file, and one's transcripts must not go out on another's login."""
    shared = env_file_variables(home.env)
    if runtime and home.is_one_folder:
        return RUNTIMES[runtime].access.beside_own_login(home, shared)
    return shared

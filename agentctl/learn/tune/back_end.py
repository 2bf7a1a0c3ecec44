"""Where one trial's model calls go: as the ledger says, but for what the run has chosen."""

from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, BadInput, did_you_mean
from agentctl.core.home import Home
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Lesson
from agentctl.learn.results import Choices
from agentctl.model.route import home_for
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.setup import command_of
from agentctl.runtimes.variables import variable
from agentctl.store.ledger.checking import read_key
from agentctl.store.ledger.settings import SETTINGS, Settings

COMMAND = "command"


class BackEnd(NamedTuple):
    runtime: str
    # The account to call it in, with the variables that name the model.
    home: Home


def chosen(learner: Learner, lesson: Lesson, choices: Choices) -> BackEnd:
    """The learner's settings take the choices on, for as long as it lasts. Nothing is stored."""
    runtime, command = lesson.key.runtime, learner.settings.model_command
    if choices.model_command is not None:
        command = _checked("model_command", choices.model_command)
    wanted = choices.backend and choices.backend.strip().lower()
    callers = [name for name, it in RUNTIMES.items() if not it.is_read_only]
    if wanted in callers:
        runtime, command = str(wanted), None
    elif wanted not in (None, COMMAND):
        raise BadInput(
            f"there is no back end {choices.backend!r}{did_you_mean(str(wanted), callers)}",
            hint=f"use one of {', '.join(callers)}, or `{COMMAND}` for the model command",
        )
    elif not command and (wanted or runtime not in callers):
        raise BadInput(
            "the agent has no model command"
            if wanted
            else f"cannot call a model through {runtime}",
            hint=f"give --model-command, or --backend with one of {', '.join(callers)}",
        )
    settings = replace(learner.settings, model_command=command)
    if choices.preferences is not None:
        text = choices.preferences.strip() and _checked("preferences", choices.preferences)
        settings = replace(settings, preferences=text)
    learner.settings = settings

    whole = learner.home
    if whole.runtime not in (None, runtime):
        # The entry's `runtime_home` is another runtime's folder.
        whole = replace(whole, runtime=runtime, runtime_home=None)
    with learner.within(whole):
        home = learner.folder_of(runtime, (), lesson.path)
    env = {**home.env, SETTINGS["model_command"].variable: command or ""}
    if choices.model is not None:
        env[variable(RUNTIMES[runtime], "cron_model")] = _model(choices.model)
    home = replace(home, env=env)
    if wanted in callers:
        _check_installed(runtime, home)
    return BackEnd(runtime, home)


def _check_installed(runtime: str, home: Home) -> None:
    """The entry's `runtime_command` may be of another runtime."""
    variables = home_for(home, runtime, "replay").env
    try:
        command_of(runtime, variables)
    except AgentctlError as error:
        error.hint = "install it, or set a PATH that has it in the agent's `env_file`"
        raise


def _checked(key: str, value: str) -> str:
    try:
        return str(read_key(Settings, key, value))
    except ValueError as error:
        option = f"--{key.replace('_', '-')}"
        raise BadInput(f"cannot use {option}: {error}", hint="see docs/tuning.md") from None


def _model(name: str) -> str:
    """It becomes an argument of the runtime."""
    if not (name := name.strip()) or name[0] == "-" or not name.isprintable():
        raise BadInput(f"cannot use {name[:80]!r} for --model", hint="give a model's name")
    return name

"""`doctor --call-model`. It spends and journals, so it never goes through agentd."""

import os
import pwd
import shutil
from pathlib import Path

from msgspec.structs import replace

from agentctl.apply import crontab
from agentctl.apply.survey import CRON_PATH
from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.learn.learner import Learner
from agentctl.model.budget import NIGHT_TASK, REVIEW_TASK, recent_calls
from agentctl.model.call import ask_text
from agentctl.model.route import home_for, model_key
from agentctl.runtimes import awaits_apply, used_runtimes_of
from agentctl.runtimes.access import without_login
from agentctl.runtimes.checkup import edit
from agentctl.runtimes.table import Runtime
from agentctl.runtimes.variables import without_session
from agentctl.store.applied import read_record
from agentctl.store.environment import ENV_FILE_VARIABLE, effective
from agentctl.store.ledger.settings import settings_from
from agentctl.store.pauses import Paused, check_not_paused
from agentctl.verbs.health_rows import CheckRow

_PROMPT = 'This is a test of the connection. Reply with {"candidates": []} and nothing else.'


def try_each(learner: Learner) -> list[CheckRow]:
    check_not_paused(learner.home.path)
    learner.backs_off, shell, rows = False, learner.home, []
    for runtime in (it for it in used_runtimes_of(shell) if not awaits_apply(it, shell)):
        hook = {n: v for n, v in shell.env.items() if n not in runtime.access.WITHHELD}
        # With no cron, a turn's hook starts the night.
        night = _under_cron(shell) if _has_cron(shell) else without_session(hook)
        for task, env in (REVIEW_TASK, hook), (NIGHT_TASK, night):
            learner.settings = settings_from(env)
            for learner.home in _accounts(runtime, replace(shell, env=env)):
                if learner.home.is_another_account and not learner.settings.model_command:
                    learner.home = replace(learner.home, env=without_login(learner.home.env))
                rows.append(_try(learner, runtime, task, shell))
    return rows


def _has_cron(home: Home) -> bool:
    try:
        crontab.read(home.path)
    except crontab.Refused:
        return False
    except crontab.NoCrontab:
        return bool(shutil.which("crontab"))
    return home.agent != "self" or crontab.is_daemon_running(home.path)


def _accounts(runtime: Runtime, home: Home) -> list[Home]:
    """Each has a login of its own."""
    roots = [Path(it.root) for it in read_record(home.path) if it.runtime == runtime.name]
    return [runtime.in_folder(home, it) for it in roots] if len(roots) > 1 else [home]


def _under_cron(home: Home) -> dict[str, str]:
    login = pwd.getpwuid(os.geteuid()).pw_name
    env = {"HOME": str(home.path), "LOGNAME": login, "PATH": CRON_PATH, "SHELL": "/bin/sh"}
    return effective(home.path, env)


def _try(learner: Learner, runtime: Runtime, task: str, shell: Home) -> CheckRow:
    way = "as a review calls it" if task == REVIEW_TASK else "as a night calls it"
    what, agent = f"the `{model_key(task)}` of {runtime.name}", shell.agent
    if learner.home.is_one_folder:
        what += f" in {learner.home.runtime_home}"
    try:
        ask_text(learner, runtime.name, task, _PROMPT)
    except Paused:
        raise
    except AgentctlError as error:
        is_the_call = error.code == "model_failed" and not learner.settings.model_command
        fix = (is_the_call and _fix_of_login(learner.home, runtime, task, shell)) or error.hint
        message = f"{what} did not answer {way}: {error.message}"
        fix = fix.replace(" AGENT ", f" {agent} ")
        return CheckRow(agent=agent, check="model", result="fail", message=message, fix=fix)
    answered = [it.model for it in recent_calls(shell.path, learner.problems)[:1] if it.model]
    message = ", on ".join([f"{what} answered {way}", *answered])
    return CheckRow(agent=agent, check="model", result="ok", message=message)


def _fix_of_login(home: Home, runtime: Runtime, task: str, shell: Home) -> str | None:
    """Names the variables that log this shell in, and that the call did not have."""
    try:
        had = home_for(home, runtime.name, task).env
    except AgentctlError:
        return None
    nowhere = replace(shell, path=shell.path / os.devnull, runtime_home=None)
    lost = ", ".join(
        name
        for name, value in sorted(shell.env.items())
        if name not in had and runtime.setup.has_login(replace(nowhere, env={name: value}))
    )
    if not lost or home.is_another_account:
        return None
    who = f"{runtime.name} gives its hooks no" if task == REVIEW_TASK else "a night has no"
    if named := home.env.get(ENV_FILE_VARIABLE):
        return f"{who} {lost}: add that to the `env_file`, with {edit(home.expand(named))}"
    return (
        f"{who} {lost}: put that in a 0600 file of KEY=value lines, run "
        "`agentctl agents set AGENT env_file PATH`, and apply"
    )

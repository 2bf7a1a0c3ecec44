"""What would go wrong later, under cron, where nobody is watching.

Each finding has its fix as its hint. To `apply` they are warnings, and to `doctor` failures.
"""

import os
import shlex
import site
import stat
import sys
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import replace

from agentctl.apply import syntax
from agentctl.apply.order import Order
from agentctl.apply.plan import Files, Wanted
from agentctl.apply.wanted import dream_schedule
from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problem, Problems
from agentctl.runtimes import RUNTIMES, writable_runtimes_of
from agentctl.runtimes.checkup import edit
from agentctl.runtimes.protocol import ReadOnlyRuntime
from agentctl.runtimes.setup import INSTALL_THE_SDK
from agentctl.runtimes.variables import command_of
from agentctl.store.environment import ENV_FILE_VARIABLE, for_job
from agentctl.store.settings import settings_from

CRON_PATH = "/usr/bin:/bin"


def check_unattended(
    order: Order, home: Home, settings: dict[str, str], problems: Problems
) -> None:
    for name in order.runtimes:
        if RUNTIMES[name].is_read_only:
            problems.warn(ReadOnlyRuntime.code, ReadOnlyRuntime(name).message)
    for name in (it.name for it in writable_runtimes_of(home) if it.name not in order.runtimes):
        message = f"left {name} alone, since it has no session in this home"
        _find(problems, "unused_runtime", message, "apply again once you have used it")
    _check_installation(problems)
    if settings_from(settings).mcp and not find_spec("mcp"):
        problems.warn("no_mcp_sdk", f"the MCP server will not start; {INSTALL_THE_SDK}")
    env = {"PATH": CRON_PATH, **settings}
    if named := settings.get(ENV_FILE_VARIABLE):
        try:
            _check_private(Path(named), problems)
            env = for_job(env)
        except AgentctlError as error:
            fix = f"correct it with {edit(Path(named))}" if os.path.exists(named) else error.hint
            _find(problems, "bad_env_file", error.message, fix)
    if order.jobs and order.member.workspace and not os.path.isdir(home.workspace):
        message = f"jobs run in {home.workspace}, which is not a folder"
        fix = f"as the agent, run `mkdir -p {shlex.quote(str(home.workspace))}`"
        _find(problems, "no_workspace", message, fix)
    for name in order.fitted_runtimes if runs_unattended(order, settings) else ():
        try:
            command_of(name, env)
        except AgentctlError as error:
            _find(problems, "no_runtime", f"under cron, agentctl {error.message}", error.hint)
        if not RUNTIMES[name].setup.has_login(replace(home, env=env)):
            _find(
                problems,
                "no_login",
                f"under cron, {name} would find no login",
                f"as the agent, run `{name}` and log in; or put its key in a 0600 file, and name "
                "that with `agentctl agents set AGENT env_file PATH`",
            )


def runs_unattended(order: Order, settings: dict[str, str]) -> bool:
    """Whether anything that cron starts needs the runtime."""
    return bool(
        order.jobs or (dream_schedule(settings) and not settings_from(settings).model_command)
    )


def check_integrations(wanted: Wanted, files: Files, problems: Problems) -> None:
    """`files` are as they will be."""
    for place, integration in wanted.integrations.items():
        path = place.settings_files[0]
        settings = syntax.parse(path, files[path])
        fixes = {
            "model_ignored": "run `agentctl agents set AGENT model PROVIDER/MODEL`, and apply",
            "hook_not_trusted": f"start `{place.runtime}` once in a terminal, as the agent, and "
            "answer its questions",
            "slow_start": f"start `{place.runtime}` once, as the agent, while it can reach npm",
        }
        for code, why in place.setup.warnings(place.root, settings, integration).items():
            _find(problems, code, why, fixes.get(code, f"change that with {edit(path)}"))


def _find(problems: Problems, code: str, message: str, fix: str) -> None:
    problems.add(Problem(problems.agent, code, message, fix))


def _check_private(path: Path, problems: Problems) -> None:
    try:
        status = path.stat()
    except OSError:
        return
    mode, quoted = stat.S_IMODE(status.st_mode), shlex.quote(str(path))
    if status.st_uid != os.geteuid():
        message = f"the env_file {path} is not the agent's own"
        _find(problems, "bad_env_file", message, f"run `sudo chown -h {os.geteuid()} {quoted}`")
    elif mode & 0o077:
        message = f"the env_file {path} has mode {mode:04o}"
        _find(problems, "bad_env_file", message, f"as the agent, run `chmod 600 {quoted}`")


def _check_installation(problems: Problems) -> None:
    if Path(__file__).is_relative_to(site.getusersitepackages()):
        _find(
            problems,
            "interpreter_unreachable",
            f"hooks and jobs run `{sys.executable} -I`, which does not see `pip install --user`",
            "in a clone of agentctl, run `uv tool install .` or `pipx install .`",
        )

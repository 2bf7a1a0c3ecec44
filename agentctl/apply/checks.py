"""What would go wrong later, under cron, where nobody is watching."""

import os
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
from agentctl.core.problems import Problems
from agentctl.learn.limits import limits_from
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.command import command_of
from agentctl.runtimes.mcp_servers import INSTALL_THE_SDK
from agentctl.runtimes.protocol import ReadOnlyRuntime
from agentctl.store.settings import ENV_FILE_VARIABLE, for_job

CRON_PATH = "/usr/bin:/bin"


def check_unattended(
    order: Order, home: Home, settings: dict[str, str], problems: Problems
) -> None:
    for name in order.runtimes:
        if RUNTIMES[name].is_read_only:
            problems.warn(ReadOnlyRuntime.code, ReadOnlyRuntime(name).message)
    _check_installation(problems)
    if limits_from(settings).mcp and not find_spec("mcp"):
        problems.warn("no_mcp_sdk", f"the MCP server will not start; {INSTALL_THE_SDK}")
    env = {"PATH": CRON_PATH, **settings}
    if named := settings.get(ENV_FILE_VARIABLE):
        try:
            _check_private(Path(named), problems)
            env = for_job(env)
        except AgentctlError as error:
            problems.warn("bad_env_file", f"{error.message}; {error.hint}")
    if order.jobs and order.member.workspace and not os.path.isdir(home.workspace):
        problems.warn("no_workspace", f"jobs run in {home.workspace}, which is not a folder")
    if not (order.jobs or (dream_schedule(settings) and not limits_from(settings).model_command)):
        return
    for name in order.fitted_runtimes:
        try:
            command_of(RUNTIMES[name], env)
        except AgentctlError as error:
            problems.warn("no_runtime", f"under cron, agentctl {error.message}; {error.hint}")
        if not RUNTIMES[name].setup.has_login(replace(home, env=env)):
            problems.warn(
                "no_login",
                f"under cron, {name} would find no login; log in to {name} as this user, or put "
                "its key in a 0600 file and name that as `env_file`",
            )


def check_fittings(wanted: Wanted, files: Files, problems: Problems) -> None:
    """`files` are as they will be."""
    for place, fitting in wanted.fittings.items():
        path = place.settings_files[0]
        settings = syntax.parse(path, files[path])
        for code, why in place.setup.warnings(place.root, settings, fitting).items():
            problems.warn(code, why)


def _check_private(path: Path, problems: Problems) -> None:
    try:
        status = path.stat()
    except OSError:
        return
    mode = stat.S_IMODE(status.st_mode)
    if status.st_uid != os.geteuid():
        problems.warn("bad_env_file", f"the env_file {path} is not the agent's own; `chown` it")
    elif mode & 0o077:
        problems.warn("bad_env_file", f"the env_file {path} has mode {mode:04o}; `chmod 600` it")


def _check_installation(problems: Problems) -> None:
    if Path(__file__).is_relative_to(site.getusersitepackages()):
        problems.warn(
            "interpreter_unreachable",
            f"hooks and jobs run `{sys.executable} -I`, which does not see `pip install --user`; "
            "install agentctl with `uv tool install` or `pipx install`",
        )

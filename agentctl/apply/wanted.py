"""What an order comes to in this home, with this installation of agentctl."""

import sys
import zlib
from contextlib import suppress
from pathlib import Path

from msgspec.structs import asdict

from agentctl.apply import crontab
from agentctl.apply.order import Order
from agentctl.apply.plan import Place, Wanted
from agentctl.apply.programs import absolute_command
from agentctl.apply.thinking import KnownEvents, thinking_hooks
from agentctl.core.errors import AgentctlError, Unreadable
from agentctl.core.files import read_bytes
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.learn import hook
from agentctl.runtimes import RUNTIMES, writable_runtimes_of
from agentctl.runtimes.protocol import Runtime
from agentctl.runtimes.settings import MAX_SETTINGS_BYTES
from agentctl.runtimes.setup import SERVER_ARGUMENTS, Hook, Integration, Server
from agentctl.runtimes.variables import command_variable, variable
from agentctl.store.environment import env_path, read_env, render_env
from agentctl.store.jobs import AppliedJob, jobs_path, render_jobs
from agentctl.store.places import SYSTEM_CONFIG, config_dir
from agentctl.store.settings import settings_from


def settings_for(order: Order, home: Home) -> dict[str, str]:
    """The order's variables, and what only a look at the home can add to them."""
    try:
        applied = read_env(env_path(home.path))
    except (FileNotFoundError, AgentctlError):
        applied = {}
    settings = dict(order.variables)
    for name in order.fitted_runtimes:
        runtime = RUNTIMES[name]
        key = command_variable(runtime.name)
        settings[key] = absolute_command(settings.get(key, name), home, applied.get(key, ""))
        settings |= runtime.setup.folder_variables(home)
    return settings


def wanted_of(
    order: Order,
    home: Home,
    settings: dict[str, str],
    problems: Problems,
    events: KnownEvents | None,
) -> Wanted:
    env, jobs = env_path(home.path), jobs_path(home.path)
    if not order.runtimes:
        # The record names these too, unless it has been wiped.
        emptied = {
            Place(each.name, each.root(home)): Integration(server=_left_behind(each, home))
            for each in writable_runtimes_of(home)
        }
        return Wanted(home.path, {env: None, jobs: None}, emptied, [])
    workspace = str(home.workspace if order.member.workspace else home.path)
    applied = [
        AppliedJob(**asdict(job), runtime=order.fitted_runtimes[0], workspace=workspace)
        for job in order.jobs
    ]
    files = {env: render_env(settings).encode(), jobs: render_jobs(applied) if applied else None}
    integrations = {
        Place(name, RUNTIMES[name].root(home)): Integration(
            Hook([sys.executable, "-I", hook.__file__, name], _moved_ledger()),
            settings.get(variable(RUNTIMES[name], "model")),
            thinking=thinking_hooks(
                RUNTIMES[name], home, settings, _moved_ledger(), problems, events
            ),
            server=_server(RUNTIMES[name], home, settings),
        )
        for name in order.fitted_runtimes
    }
    return Wanted(home.path, files, integrations, _cron_lines(order, home.path, settings))


def dream_schedule(settings: dict[str, str]) -> str | None:
    schedule = settings_from(settings).dream_schedule
    return None if schedule.lower() == "off" else schedule


def _server(runtime: Runtime, home: Home, settings: dict[str, str]) -> Server | None:
    if not settings_from(settings).mcp:
        return _left_behind(runtime, home)
    # Some runtimes pass on next to nothing of their own environment.
    env = {**_moved_ledger(), **runtime.setup.folder_variables(home)}
    command = Hook([sys.executable, *SERVER_ARGUMENTS, runtime.name], env)
    return Server(runtime.setup.server_file(home), command)


def _left_behind(runtime: Runtime, home: Home) -> Server | None:
    """For when the record has been wiped. A file that cannot hold our server is not parsed."""
    path = runtime.setup.server_file(home)
    with suppress(OSError, Unreadable):
        if SERVER_ARGUMENTS[-1].encode() in read_bytes(path, MAX_SETTINGS_BYTES):
            return Server(path)
    return None


def _cron_lines(order: Order, home: Path, settings: dict[str, str]) -> list[bytes]:
    # cron mails whatever is printed, so only errors are let through.
    def line(schedule: str, *arguments: str, redirect: str = ">/dev/null") -> bytes:
        words = [sys.executable, "-I", "-m", "agentctl", *arguments]
        return crontab.line(schedule, _moved_ledger(), words, redirect)

    lines = [line(job.schedule, "cron", "run", job.name) for job in order.jobs]
    if order.fitted_runtimes and (schedule := dream_schedule(settings)):
        dream = ("dream", "run", "self", "--if-due")
        # A host's agents catch up at different minutes, and none on the hour, where schedules are.
        minute = 1 + zlib.crc32(bytes(home)) % 59
        lines.append(line(schedule, *dream))
        # A failure is in the diary, and need not be mailed every hour.
        lines.append(line(f"{minute} * * * *", *dream, redirect=">/dev/null 2>&1"))
    return lines


def _moved_ledger() -> dict[str, str]:
    return {} if config_dir() == SYSTEM_CONFIG else {"AGENTCTL_CONFIG_DIR": str(config_dir())}

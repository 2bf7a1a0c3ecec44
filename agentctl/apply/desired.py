"""The files, hooks and crontab lines that a spec comes to, in this home and installation."""

import os
import sys
import tempfile
import time
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import asdict

from agentctl.apply import crontab, syntax
from agentctl.apply.spec import Spec
from agentctl.core.errors import AgentctlError, Unreadable
from agentctl.core.files import MIB, read_bytes
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.process import run_child
from agentctl.core.programs import Programs
from agentctl.core.versions import NewerSchema
from agentctl.learn import hook as review_hook
from agentctl.runtimes import RUNTIMES, distinct, writable_runtimes_of
from agentctl.runtimes.rules import Rule, Rulebook
from agentctl.runtimes.settings import MAX_SETTINGS_BYTES, Settings
from agentctl.runtimes.setup import (
    SERVER_ARGUMENTS,
    Hook,
    Integration,
    Server,
    Setup,
    command_of,
    command_variable,
)
from agentctl.runtimes.table import Runtime
from agentctl.runtimes.variables import variable
from agentctl.store.applied import read_record
from agentctl.store.environment import applied_variables, env_path, render_env
from agentctl.store.jobs import AppliedJob, jobs_path, render_jobs
from agentctl.store.ledger.settings import settings_from
from agentctl.store.places import SYSTEM_CONFIG, config_dir
from agentctl.think import hook as think_hook

_PROBE_SECONDS = 20

# By runtime.
KnownEvents = Mapping[str, Sequence[str]]
# None is a file that does not exist.
Files = Mapping[Path, bytes | None]


class Place(NamedTuple):
    runtime: str
    root: Path

    @property
    def setup(self) -> Setup:
        return RUNTIMES[self.runtime].setup

    @property
    def settings_files(self) -> Sequence[Path]:
        return self.setup.settings_files(self.root)

    def parse(self, path: Path, content: bytes | None) -> Settings:
        return syntax.parse(path, content, self.setup.SYNTAX)

    def own_files(self, home: Path, ours: Integration) -> Mapping[Path, str | None]:
        setup = self.setup
        return {**setup.own_files(self.root, ours), **setup.home_files(home, self.root, ours)}

    def rule_files(self, book: Rulebook | None = None) -> Mapping[Path, str | None]:
        """As a setup's `own_files`."""
        name = RUNTIMES[self.runtime].rulebook.OWN_FILE
        return {self.root / name: book.own_text() if book else None} if name else {}


class Desired(NamedTuple):
    home: Path
    variables: dict[str, str]
    # Those that are wholly ours.
    files: Files
    integrations: Mapping[Place, Integration]
    cron_lines: Sequence[bytes]
    rulebooks: Mapping[Place, Rulebook] = {}


def folders_to_set_up(runtime: Runtime, home: Home) -> list[Home]:
    """The one that `home` names, after those that were set up before. Any shell gets one order.

    Where an entry says which folder is meant, only the runtime's profiles stay beside it.
    """
    if runtime.serves_many:
        return [home]
    own = runtime.root(home)
    earlier = [Path(it.root) for it in read_record(home.path) if it.runtime == runtime.name]
    if home.agent != "self" or home.runtime_home:
        profiles = runtime.profiles(own, Problems(home.agent))
        earlier = [folder for folder in earlier if folder in profiles]
    folders = distinct([*filter(os.path.isdir, earlier), own])
    return [home] if folders == [own] else [runtime.in_folder(home, it) for it in folders]


def _variables(spec: Spec, home: Home) -> dict[str, str]:
    """The spec's variables, and what only a look at the home can add to them."""
    try:
        applied = applied_variables(home.path)
    except NewerSchema:
        raise
    except AgentctlError:
        applied = {}
    variables = dict(spec.variables)
    for name in spec.writable_runtimes:
        runtime = RUNTIMES[name]
        if not runtime.can_be_started:
            continue
        key = command_variable(runtime.name)
        programs = Programs(home.path, home.env, earlier=applied.get(key, ""))
        variables[key] = programs.absolute(variables.get(key, name))
        # A session in the usual folder sets no variable, so one from here would mislead its hooks.
        moved = map(runtime.setup.folder_variables, folders_to_set_up(runtime, home))
        fewest = min(moved, key=len)
        variables |= fewest
    return variables


def desired_of(spec: Spec, home: Home, problems: Problems, events: KnownEvents | None) -> Desired:
    variables = _variables(spec, home)
    env, jobs = env_path(home.path), jobs_path(home.path)
    if not spec.runtimes:
        # The record names these too, unless it has been wiped.
        emptied = {
            Place(each.name, each.root(folder)): Integration(server=_left_behind(each, folder))
            for each in writable_runtimes_of(home)
            for folder in folders_to_set_up(each, home)
        }
        return Desired(home.path, variables, {env: None, jobs: None}, emptied, [])
    integrations = {
        Place(name, RUNTIMES[name].root(folder)): Integration(
            Hook([sys.executable, "-I", review_hook.__file__, name], _moved_ledger()),
            variables.get(variable(RUNTIMES[name], "model")),
            thinking=_thinking_hooks(RUNTIMES[name], home, variables, problems, events),
            server=_server(RUNTIMES[name], folder, variables),
            owner=settings_from(variables).owner,
        )
        for name in spec.writable_runtimes
        for folder in folders_to_set_up(RUNTIMES[name], home)
    }
    for place in integrations:
        place.setup.check_folder(place.root)
    cron_lines = _cron_lines(spec, home.path, variables)
    has_server = settings_from(variables).mcp
    rulebooks = {
        Place(it.name, it.root(folder)): it.rulebook(folder, rules_of(spec), has_server)
        for it in map(RUNTIMES.__getitem__, spec.writable_runtimes)
        for folder in folders_to_set_up(it, home)
    }
    workspace = str(home.workspace if spec.member.workspace else home.path)
    # A job runs in the first folder.
    applied = [
        AppliedJob(
            **asdict(job),
            runtime=place.runtime,
            workspace=workspace,
            rules=book.job_arguments() or UNSET,
        )
        for place, book in list(rulebooks.items())[:1]
        for job in spec.jobs
    ]
    files = {env: render_env(variables).encode(), jobs: render_jobs(applied) if applied else None}
    return Desired(home.path, variables, files, integrations, cron_lines, rulebooks)


def rules_of(spec: Spec) -> list[Rule]:
    return [*(Rule("allow", it) for it in spec.allow), *(Rule("deny", it) for it in spec.deny)]


def dream_schedule(variables: dict[str, str]) -> str | None:
    schedule = settings_from(variables).dream_schedule
    return None if schedule.lower() == "off" else schedule


def _server(runtime: Runtime, home: Home, variables: dict[str, str]) -> Server | None:
    if not settings_from(variables).mcp:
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


def _cron_lines(spec: Spec, home: Path, variables: dict[str, str]) -> list[bytes]:
    # cron mails whatever is printed, so only errors are let through.
    def line(schedule: str, *arguments: str, redirect: str = ">/dev/null") -> bytes:
        words = [sys.executable, "-I", "-m", "agentctl", *arguments]
        return crontab.line(schedule, _moved_ledger(), words, redirect)

    lines = [line(job.schedule, "cron", "run", job.name) for job in spec.jobs]
    if spec.writable_runtimes and (schedule := dream_schedule(variables)):
        dream = ("dream", "run", "self", "--if-due")
        # A host's agents catch up at different minutes, and none on the hour, where schedules are.
        minute = 1 + zlib.crc32(bytes(home)) % 59
        lines.append(line(schedule, *dream))
        # A failure is in the diary, and need not be mailed every hour.
        lines.append(line(f"{minute} * * * *", *dream, redirect=">/dev/null 2>&1"))
    return lines


def _moved_ledger() -> dict[str, str]:
    return {} if config_dir() == SYSTEM_CONFIG else {"AGENTCTL_CONFIG_DIR": str(config_dir())}


def _thinking_hooks(
    runtime: Runtime,
    home: Home,
    variables: Mapping[str, str],
    problems: Problems,
    events: KnownEvents | None,
) -> dict[str, Hook]:
    """By event. With no `events`, the runtime is asked."""
    if not settings_from(variables).think_auto:
        return {}
    if not (hook_events := runtime.hook_events):
        problems.warn("no_think_hooks", f"{runtime.name} gets no hooks for `think_auto`")
        return {}
    probe = partial(_probe, runtime, home, variables)
    known = hook_events.known_events(probe) if events is None else events.get(runtime.name, ())
    if unknown := [event for event in hook_events.EVENTS.values() if event not in known]:
        problems.warn(
            "unknown_hook_events",
            f"thinking gets no hook for {', '.join(unknown)}: {runtime.name} is too old, or could "
            "not be run; upgrade it or set `runtime_command`, and apply again",
        )
    # Runs whose insights could never arrive would only cost money.
    if hook_events.EVENTS["prompt"] in unknown:
        return {}
    start, env = [sys.executable, "-I", think_hook.__file__, runtime.name], _moved_ledger()
    return {
        name: Hook([*start, event, *filter(None, [hook_events.TEXT_KEYS.get(event)])], env)
        for event, name in hook_events.EVENTS.items()
        if name in known
    }


def _probe(
    runtime: Runtime,
    home: Home,
    variables: Mapping[str, str],
    arguments: Sequence[str],
    scratch_variables: Sequence[str],
) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        env = {**home.env, "HOME": str(home.path), **variables}
        env |= dict.fromkeys(scratch_variables, scratch)
        try:
            command = [*command_of(runtime.name, env), *arguments]
            deadline = time.monotonic() + _PROBE_SECONDS
            done = run_child(command, b"", deadline, MIB, env=env, cwd=scratch)
        except (AgentctlError, OSError):
            return ""
    return done.stdout.decode(errors="replace")

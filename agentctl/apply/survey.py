"""Reading a home to make its plan, for `apply`, `diff` and `doctor`. Nothing here writes.

It also finds what would go wrong later, under cron, where nobody is watching. Each finding has its
fix as its hint. To `apply` they are warnings, and to `doctor` failures.
"""

import os
import shlex
import site
import stat
import sys
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import replace

from agentctl.apply import crontab
from agentctl.apply.desired import (
    Desired,
    Files,
    Place,
    desired_of,
    dream_schedule,
    folders_to_set_up,
    rules_of,
)
from agentctl.apply.dream_skill import plan_skill
from agentctl.apply.plan import Plan, PlannedChange, paths_to_read, plan_crontab, plan_files
from agentctl.apply.rules import report_narrowed, report_unkept
from agentctl.apply.spec import Spec
from agentctl.core.errors import AgentctlError, Unreadable
from agentctl.core.files import read_bytes
from agentctl.core.home import Home
from agentctl.core.problems import Problem, Problems
from agentctl.model.budget import NIGHT_TASK, REVIEW_TASK
from agentctl.model.route import obstacle_to
from agentctl.runtimes import RUNTIMES, writable_runtimes_of
from agentctl.runtimes.access import without_login
from agentctl.runtimes.checkup import edit
from agentctl.runtimes.needs import unmet_needs
from agentctl.runtimes.settings import MAX_SETTINGS_BYTES
from agentctl.runtimes.setup import INSTALL_THE_SDK, command_of
from agentctl.runtimes.table import ReadOnlyRuntime
from agentctl.runtimes.variables import choose
from agentctl.store import jobs
from agentctl.store.applied import parse_record, read_record, record_path
from agentctl.store.environment import ENV_FILE_VARIABLE, for_job
from agentctl.store.ledger.settings import settings_from

CRON_PATH = "/usr/bin:/bin"


def plan_of(spec: Spec, home: Home, may_start_runtime: bool = True) -> Plan:
    """A runtime that may not be asked is taken to know the events that it did at last apply."""
    problems = Problems(home.agent)
    events = None if may_start_runtime else {it.runtime: it.events for it in read_record(home.path)}
    desired = desired_of(spec, home, problems, events)
    record = read_present(record_path(home.path))
    found = {path: read_present(path) for path in paths_to_read(desired, record)}
    jobs.check_version(home.path, found.get(jobs.jobs_path(home.path)))
    changes = plan_files(desired, {**found, record_path(home.path): record})
    changes += plan_skill(desired, home)
    of_cron = Problems(home.agent)
    lines = _plan_crontab(spec, desired, of_cron)
    if spec.runtimes:
        after = found | {it.path: it.after for it in changes if it.path}
        _check_integrations(desired, found, after, problems)
        by_hook = bool(of_cron.all) and may_do_without_cron(spec)
        _check_unattended(spec, home, desired.variables, problems, by_hook)
        _check_policy(spec, replace(home, env={**home.env, **desired.variables}), problems)
    _say_what_stays(home, record, found, problems)
    # Last, so that no line can fire before the files that it needs are there.
    return Plan(desired, found, changes + lines, [*problems.all, *of_cron.all])


def _say_what_stays(home: Home, record: bytes | None, found: Files, problems: Problems) -> None:
    recorded = parse_record(home.path, record)
    for place in (Place(it.runtime, Path(it.root)) for it in recorded if it.runtime in RUNTIMES):
        for path in place.setup.persons_files(place.root, found):
            problems.warn("not_ours", f"left {path}, since a person has edited it or needs it")


def read_present(path: Path) -> bytes | None:
    try:
        return read_bytes(path, MAX_SETTINGS_BYTES)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Unreadable.because(path, error) from error


def may_do_without_cron(spec: Spec) -> bool:
    """Jobs need it. So does a ledger's agent, which may be idle for days."""
    return spec.member.name == "self" and not spec.jobs


def _plan_crontab(spec: Spec, desired: Desired, problems: Problems) -> list[PlannedChange]:
    meanwhile = "; no job will run" if spec.jobs else ""
    if spec.writable_runtimes and dream_schedule(desired.variables):
        meanwhile += f"; {crontab.BY_THE_HOOK}"
    try:
        changes = plan_crontab(desired, crontab.read(desired.home))
    except crontab.NoCrontab as error:
        if desired.cron_lines or not spec.runtimes:
            problems.warn(error.code, error.message + meanwhile)
        return []
    is_own = spec.member.name == "self"
    if is_own and desired.cron_lines and not crontab.is_daemon_running(desired.home):
        problems.warn("no_cron_daemon", f"cron's daemon is not running{meanwhile}")
    return changes


def _check_unattended(
    spec: Spec, home: Home, variables: dict[str, str], problems: Problems, by_hook: bool
) -> None:
    """`by_hook` is for a home whose nights the hook starts, with a shell's PATH and login."""
    for name in spec.runtimes:
        if RUNTIMES[name].is_read_only:
            problems.warn(ReadOnlyRuntime.code, ReadOnlyRuntime(name).message)
            report_unkept(name, RUNTIMES[name].rulebook(home, rules_of(spec), False), {}, problems)
        for need in unmet_needs(home.agent, RUNTIMES[name], settings_from(variables)):
            problems.add(need)
    unused = (it for it in writable_runtimes_of(home) if it.name not in spec.runtimes)
    for name in (it.name for it in unused if not it.serves_many):
        if why := spec.left_alone.get(name):
            fix = f"to learn from {name} too, see to that and apply; or set the entry's `runtime`"
            _find(problems, "runtime_left_alone", f"left {name} alone, since {why}", fix)
            continue
        message = f"left {name} alone, since it has no session in this home"
        _find(problems, "unused_runtime", message, "apply again once you have used it")
    _check_installation(problems)
    if settings_from(variables).mcp and not find_spec("mcp"):
        problems.warn("no_mcp_sdk", f"the MCP server will not start; {INSTALL_THE_SDK}")
    when = "at night" if by_hook else "under cron"
    withheld = {it for name in spec.writable_runtimes for it in RUNTIMES[name].access.WITHHELD}
    shell = {name: value for name, value in home.env.items() if by_hook and name not in withheld}
    env = {"PATH": CRON_PATH, **shell, "HOME": str(home.path), **variables}
    if named := variables.get(ENV_FILE_VARIABLE):
        try:
            _check_private(Path(named), problems)
            env = for_job(env)
        except AgentctlError as error:
            fix = f"correct it with {edit(Path(named))}" if os.path.exists(named) else error.hint
            _find(problems, "bad_env_file", error.message, fix)
    if spec.jobs and spec.member.workspace and not os.path.isdir(home.workspace):
        message = f"jobs run in {home.workspace}, which is not a folder"
        fix = f"as the agent, run `mkdir -p {shlex.quote(str(home.workspace))}`"
        _find(problems, "no_workspace", message, fix)
    for name in spec.writable_runtimes if runs_unattended(spec, variables) else ():
        try:
            command_of(name, env)
        except AgentctlError as error:
            _find(problems, "no_runtime", f"{when}, agentctl {error.message}", error.hint)
        runtime = RUNTIMES[name]
        folders = folders_to_set_up(runtime, home)
        for folder in folders:
            unattended = replace(folder, env=env)
            if folder.is_another_account:
                lost = shell.keys() - without_login(shell).keys()
                own = {n: v for n, v in env.items() if n not in lost or v != shell[n]}
                unattended = replace(folder, env=own)
            if folder.is_one_folder:
                unattended = runtime.in_folder(unattended, runtime.root(folder))
            model = choose(runtime, "cron_model", env).model
            if obstacle := runtime.access.against_server(unattended, model):
                _find(problems, "no_login", f"{when}, {obstacle.message}", obstacle.fix)
                continue
            if runtime.setup.has_login(unattended):
                continue
            there = " with that folder" if len(folders) > 1 else ""
            _find(
                problems,
                "no_login",
                f"{when}, {name} would find no login"
                + (f" in {runtime.root(folder)}" if len(folders) > 1 else ""),
                f"as the agent, run `{name}`{there} and log in; or put its key in a 0600 file, "
                "and name that with `agentctl agents set AGENT env_file PATH`",
            )


def runs_unattended(spec: Spec, variables: dict[str, str]) -> bool:
    """Whether anything that cron starts needs the runtime."""
    return any(RUNTIMES[name].can_be_started for name in spec.writable_runtimes) and bool(
        spec.jobs or (dream_schedule(variables) and not settings_from(variables).model_command)
    )


def _check_integrations(desired: Desired, found: Files, files: Files, problems: Problems) -> None:
    """`files` are as they will be."""
    for place, integration in desired.integrations.items():
        path = place.settings_files[0]
        settings = place.parse(path, files[path])
        fixes = {
            "model_ignored": "run `agentctl agents set AGENT model PROVIDER/MODEL`, and apply",
            "hook_not_trusted": f"start `{place.runtime}` once in a terminal, as the agent, and "
            "answer its questions",
            "slow_start": f"start `{place.runtime}` once, as the agent, while it can reach npm",
        }
        for code, why in place.setup.warnings(place.root, settings, integration).items():
            _find(problems, code, why, fixes.get(code, f"change that with {edit(path)}"))
        own = place.setup.own_files(place.root, integration)
        if not RUNTIMES[place.runtime].can_be_started and any(files[it] != found[it] for it in own):
            message = (
                f"{place.runtime} loads the new modules only once it is built and started again"
            )
            problems.warn("needs_build", message)
        if book := desired.rulebooks.get(place):
            of_jobs = jobs.jobs_path(desired.home)
            report_unkept(place.runtime, book, settings, problems, has_jobs=bool(files[of_jobs]))
            holders = [of_jobs] if book.IS_ONLY_FOR_JOBS else place.rule_files() or [path]
            # Nothing can be done about it, so it is said as the rules go in, and not ever after.
            if any(files[it] and files[it] != found[it] for it in holders):
                report_narrowed(place.runtime, book, problems)


def _check_policy(spec: Spec, home: Home, problems: Problems) -> None:
    for name in spec.writable_runtimes:
        if obstacle := RUNTIMES[name].access.against_hooks(home):
            _find(problems, "hook_disabled", *obstacle)
        folders, tasks = folders_to_set_up(RUNTIMES[name], home), (REVIEW_TASK, NIGHT_TASK)
        found = (obstacle_to(folder, name, task) for folder in folders for task in tasks)
        for obstacle in dict.fromkeys(filter(None, found)):
            _find(problems, "model_not_available", *obstacle)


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

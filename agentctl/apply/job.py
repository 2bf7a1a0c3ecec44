"""Running one applied job: a whole session of the agent's runtime, with nobody watching."""

import os
import re
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from agentctl.apply.job_journal import Recorder, journaled
from agentctl.core.errors import AgentctlError, BadInput, TimedOut, did_you_mean
from agentctl.core.home import Home
from agentctl.core.locks import Locked, locked
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.setup import JOB_PROMPT, command_of
from agentctl.runtimes.table import Runtime
from agentctl.runtimes.variables import as_sent, choose, variable
from agentctl.store.applied import read_record
from agentctl.store.environment import effective, for_job
from agentctl.store.jobs import DEFAULT_SECONDS, JOB_VARIABLE, AppliedJob, applied_jobs

MAX_OUTPUT = 64 * 1024
_SECONDS_TO_STOP = 10
_MAX_CAUSE = 1000
# opencode colours its errors even in a file.
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_STOPPING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


class JobRun(Struct, frozen=True, kw_only=True):
    schema: int = 1
    job: str
    runtime: str
    session_id: str
    # None where the runtime chose.
    model: str | None
    output: str


def run_job(home: Path, name: str, problems: Problems) -> JobRun:
    with journaled(home, name, problems) as record:
        job = _job(home, name)
        record.runtime = job.runtime
        with _alone(home, name):
            return _run_session(home, job, record)


def _run_session(home: Path, job: AppliedJob, record: Recorder) -> JobRun:
    runtime = RUNTIMES[job.runtime]
    if not os.path.isdir(job.workspace):
        raise AgentctlError(
            f"cannot run job {job.name!r}: its workspace {job.workspace} is not a folder",
            hint="create it, or run `agentctl agents set AGENT workspace FOLDER` and apply",
            code="no_workspace",
        )
    env = for_job(_in_first_account(runtime, home, effective(home, os.environ)))
    if job.model:
        env[variable(runtime, "cron_model")] = job.model
    place = Home(agent="self", path=home, workspace=Path(job.workspace), env=env)
    model = as_sent(runtime, choose(runtime, "cron_model", env), place).model
    if obstacle := runtime.access.against_server(place, model):
        raise AgentctlError(
            f"cannot run job {job.name!r}: {obstacle.message}", hint=obstacle.fix, code="no_login"
        )
    command = command_of(runtime.name, env)
    # A launcher script looks for node, and the agent for npm, where the runtime was installed.
    folders = [*env.get("PATH", os.defpath).split(os.pathsep), os.path.dirname(command[0])]
    env |= {"PATH": os.pathsep.join(dict.fromkeys(folders)), "PWD": job.workspace}
    env[JOB_VARIABLE] = job.name
    session_id = str(uuid.uuid4())
    arguments = [*runtime.setup.job_arguments(session_id, model), *(job.rules or ())]
    # Files, since a server that the session leaves running would hold a pipe open for ever.
    with tempfile.TemporaryFile() as stderr:
        # Before the session, since the first word on its lane is the one that counts.
        if session_id in arguments:
            record.note_session(session_id)
        record.start(replace(place, runtime=job.runtime))
        try:
            output = _run(job, [*command, *arguments], env, stderr)
        finally:
            if chosen := runtime.setup.job_session(place, session_id, _both_ends_of(stderr)):
                record.note_session(session_id := chosen)
    return JobRun(
        job=job.name, runtime=job.runtime, session_id=session_id, model=model, output=output
    )


def _in_first_account(runtime: Runtime, home: Path, env: dict[str, str]) -> Mapping[str, str]:
    """Applying for a second account does not move the jobs to it."""
    place = Home(agent="self", path=home, workspace=home, env=env)
    roots = [Path(it.root) for it in read_record(home) if it.runtime == runtime.name]
    if len(roots) < 2:
        return env
    first = runtime.in_folder(place, roots[0])
    return {**first.env, **runtime.setup.folder_variables(first)}


def _job(home: Path, name: str) -> AppliedJob:
    problems = Problems("self")
    jobs = {job.name: job for job in applied_jobs(home, problems) if job.runtime in RUNTIMES}
    for error in problems.errors:
        raise AgentctlError(error.message, hint=str(error.hint), code=error.code)
    if name not in jobs:
        raise BadInput(
            f"no job {name!r} is applied for this user{did_you_mean(name, jobs)}",
            hint="run it as the agent's user, after `agentctl apply`; `agentctl agents get` shows "
            "an agent's jobs",
            code="unknown_job",
        )
    return jobs[name]


@contextmanager
def _alone(home: Path, name: str) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(home, f"job-{quote(name, safe='')}", wait=0))
        except Locked:
            raise Locked(
                f"skipped job {name!r}: its previous run has not ended",
                hint="see what that run is doing with `agentctl sessions self list --lane cron`",
            ) from None
        yield


def _run(job: AppliedJob, command: Sequence[str], env: dict[str, str], stderr: IO[bytes]) -> str:
    # A runtime that does not read its prompt there might take it for the answer to a question.
    stdin = "" if any(JOB_PROMPT in word for word in command) else job.prompt
    with tempfile.TemporaryFile() as stdout:
        try:
            child = subprocess.Popen(
                [word.replace(JOB_PROMPT, job.prompt) for word in command],
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                cwd=job.workspace,
                env=env,
            )
        except OSError as error:
            raise AgentctlError(
                f"cannot start {command[0]} in {job.workspace}: {error.strerror}",
                hint="check both with `ls -ld`, then run `agentctl apply` again",
                code="no_runtime",
            ) from error
        with _signals_passed_to(child):
            _wait_for(child, job, stdin)
        output, complaint = _end_of(stdout), _end_of(stderr)
    if child.returncode:
        raise _failure(job, child.returncode, f"{output} {complaint}")
    return output


def _wait_for(child: "subprocess.Popen[bytes]", job: AppliedJob, stdin: str) -> None:
    seconds = job.timeout or DEFAULT_SECONDS
    try:
        child.communicate(stdin.encode(), seconds)
    except subprocess.TimeoutExpired:
        # Gently at first, so that the runtime can end the commands that it started.
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_SECONDS_TO_STOP)
        child.kill()
        child.wait()
        raise TimedOut(
            f"job {job.name!r} was stopped at its limit of {seconds:,} seconds",
            hint=f"run `agentctl agents set AGENT crons.{job.name}.timeout SECONDS`, and apply",
        ) from None


@contextmanager
def _signals_passed_to(child: "subprocess.Popen[bytes]") -> Iterator[None]:
    """Dying first would free the lock while the session still ran."""
    earlier = [
        (number, signal.signal(number, lambda received, _: child.send_signal(received)))
        for number in _STOPPING_SIGNALS
        if signal.getsignal(number) != signal.SIG_IGN
    ]
    try:
        yield
    finally:
        for number, handler in earlier:
            signal.signal(number, handler)


def _both_ends_of(file: IO[bytes]) -> str:
    file.seek(0)
    return f"{file.read(MAX_OUTPUT).decode(errors='replace')}\n{_end_of(file)}"


def _end_of(file: IO[bytes]) -> str:
    # Twice as much is redacted as is kept, so that the cut cannot leave half a secret showing.
    file.seek(max(0, file.seek(0, os.SEEK_END) - 2 * MAX_OUTPUT))
    text = _COLOUR.sub("", file.read(2 * MAX_OUTPUT).decode(errors="replace"))
    return redact(text).strip()[-MAX_OUTPUT:]


def _failure(job: AppliedJob, status: int, output: str) -> AgentctlError:
    how = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
    cause = " ".join(output.split())[-_MAX_CAUSE:] or "it printed nothing"
    error = AgentctlError(
        f"job {job.name!r} failed: {job.runtime} {how}: {cause}",
        hint="`agentctl diff self` checks the runtime and its login, and "
        "`agentctl jobs self` shows each run with its session",
        code="job_failed",
    )
    error.exit_status = status if status > 0 else 128 - status
    return error

"""Running the program that calls a model: the agent's own runtime, or the model command."""

import shlex
import time
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, TimedOut
from agentctl.core.files import MIB
from agentctl.core.home import Home
from agentctl.core.jsonl import valid_utf8
from agentctl.core.process import Finished, run_child
from agentctl.core.redaction import redact
from agentctl.model.budget import ModelUnavailable
from agentctl.runtimes.calls import Response
from agentctl.runtimes.setup import command_of
from agentctl.runtimes.table import Runtime
from agentctl.store.pauses import Paused, check_not_paused
from agentctl.store.places import state_dir

# It tells our hooks to do nothing. They spell it out too, since they may import nothing.
GUARD_VARIABLE = "AGENTCTL_REVIEW"
MAX_REPLY_BYTES = MIB
# A runtime's JSON repeats the prompt, and may repeat the reply so far with each new word.
MAX_RUNTIME_BYTES = 64 * MIB
MAX_CAUSE_CHARS = 400

_COMMAND_HINT = "run it by hand, or change it with `agentctl agents set AGENT model_command ...`"


def through_runtime(
    home: Home, runtime: Runtime, model: str | None, prompt: str, seconds: float
) -> Response:
    """Raises AgentctlError. The response never has an error."""
    if obstacle := runtime.access.against_server(home, model):
        raise AgentctlError(obstacle.message, hint=obstacle.fix)
    call = runtime.calls.invocation(home, model)
    command = [*command_of(runtime.name, home.env), *call.arguments]
    hint = (
        f"check the login and the model by running `{runtime.name}` as the agent; "
        "a key or token that only its shell sets belongs in its `env_file` too"
    )
    stdin = call.wrap(valid_utf8(prompt))
    with call.around:
        done = _run(replace(home, env=call.env), command, stdin, seconds, MAX_RUNTIME_BYTES, hint)
        tokens = call.tokens()
    response = runtime.calls.response(done.stdout)
    if response is None or response.error or done.status:
        caller = f"{runtime.name} on {model}" if model else runtime.name
        if response and not response.error:
            # Only its status says that this is no reply. The text is then the cause.
            done = done._replace(stderr=f"{response.text} {done.stderr}")
        raise _failed(caller, (response and response.error) or _cause_of(done), hint)
    return response._replace(tokens=response.tokens or tokens)


def through_command(
    home: Home, line: str, task: str, model: str | None, prompt: str, seconds: float
) -> Response:
    program, *arguments = shlex.split(line)
    # It runs in a folder of its own, where a relative path would lead nowhere.
    command = [str(home.expand(program)) if "/" in program else program, *arguments]
    home = replace(home, env={**home.env, "AGENTCTL_TASK": task, "AGENTCTL_MODEL": model or ""})
    done = _run(home, command, valid_utf8(prompt), seconds, MAX_REPLY_BYTES, _COMMAND_HINT)
    if done.status:
        raise _failed("the model command", _cause_of(done), _COMMAND_HINT)
    return Response(done.stdout.decode("utf-8-sig", "replace"))


def _run(
    home: Home, command: list[str], stdin: bytes, seconds: float, max_bytes: int, hint: str
) -> Finished:
    # A project's folder would bring its settings, and one under /tmp those that anyone left there.
    folder = state_dir(home.path) / "empty"
    env = {**home.env, GUARD_VARIABLE: "1", "PWD": str(folder)}
    name = Path(command[0]).name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        deadline = time.monotonic() + seconds
        check = partial(check_not_paused, home.path)
        return run_child(command, stdin, deadline, max_bytes, check, env=env, cwd=folder)
    except Paused:
        raise
    except OSError as error:
        raise _failed(name, f"{error.strerror}: {error.filename}", hint) from error
    except TimedOut as error:
        raise ModelUnavailable(
            f"{name} gave no reply in {seconds:.0f} seconds",
            hint="if the model is only slow, run `agentctl agents set AGENT model_timeout SECONDS`",
            code="model_timeout",
        ) from error
    except AgentctlError as error:
        raise _failed(name, error.message, hint) from error


def _cause_of(done: Finished) -> str:
    said = done.stderr or done.stdout.decode(errors="replace").strip()
    ending = f"signal {-done.status}" if done.status < 0 else f"exit status {done.status}"
    return f"{said or 'it printed nothing'} ({ending})"


def _failed(caller: str, cause: str, hint: str) -> ModelUnavailable:
    cause, half = " ".join(redact(cause).split()), MAX_CAUSE_CHARS // 2
    if len(cause) > MAX_CAUSE_CHARS:
        cause = f"{cause[:half]} … {cause[-half:]}"
    return ModelUnavailable(f"{caller} failed: {cause}", hint=hint)

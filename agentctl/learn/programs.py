"""Running git or gh for the dream-cycle: on the agent's own login, and with nobody to ask."""

from collections.abc import Mapping, Sequence
from functools import partial

from agentctl.core.errors import AgentctlError
from agentctl.core.files import MIB
from agentctl.core.home import Home
from agentctl.core.process import run_child
from agentctl.core.programs import Programs
from agentctl.core.redaction import redact
from agentctl.store.environment import for_job
from agentctl.store.pauses import acting, check_not_paused

_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
    "GH_PROMPT_DISABLED": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
}
# Set inside a git hook, they would aim every command at that hook's repository.
_MISLEADING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class ProgramFailed(AgentctlError):
    code = "program_failed"


def run_program(
    home: Home,
    command: Sequence[str],
    deadline: float,
    stdin: bytes = b"",
    folder: str = "/",
    env: Mapping[str, str] = {},
) -> bytes:
    own = {name: value for name, value in for_job(home.env).items() if name not in _MISLEADING}
    hint = f"run `{command[0]}` by hand as the agent, to check its login"
    program = Programs(home.path, own).command(command[0]) or command[:1]
    words = [*program, *command[1:]]
    variables, check = {**own, **_UNATTENDED, **env}, partial(check_not_paused, home.path)
    try:
        with acting(home.path):
            done = run_child(words, stdin, deadline, 64 * MIB, check, cwd=folder, env=variables)
    except OSError as error:
        raise ProgramFailed(f"cannot run {command[0]}: {error.strerror}", hint=hint) from error
    if done.status:
        said = " ".join(redact(done.stderr).split())[:300] or f"exit status {done.status}"
        raise ProgramFailed(f"{command[0]} failed: {said}", hint=hint)
    return done.stdout

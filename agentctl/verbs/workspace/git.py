"""Running git in a repository that somebody else configured.

No program that the repository names may run, and nothing in `.git` may be written.
"""

import os
import shutil
import subprocess

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.verbs.queries import MAX_TIMEOUT

_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_SYSTEM": os.devnull,
    "GIT_NO_LAZY_FETCH": "1",
    # An empty list of protocols stops the lazy fetch of a git that is too old for the switch.
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}
_OPTIONS = (
    "--no-pager",
    # Empty, because git 2.35 and older would run a program named `false`.
    *("-c", "core.fsmonitor="),
    *("-c", f"core.hooksPath={os.devnull}"),
    *("-c", "log.showSignature=false"),
)
_FILTER_OFF = {"clean": "", "smudge": "", "process": "", "required": "false"}


class GitFailed(AgentctlError):
    code = "git_failed"

    def __init__(self, top: str, cause: str, *, hint: str, code: str | None = None) -> None:
        message = f"cannot use git in {top}, so its files are listed by mtime: {cause}"
        super().__init__(message, hint=hint, code=code)


class Git:
    """The repository whose working tree starts at `top`, a path with no links in it."""

    def __init__(self, top: str, home: Home, problems: Problems) -> None:
        self.top = top
        self._problems = problems
        # A relative entry would find a `git` that lies in the workspace.
        folders = home.env.get("PATH", os.defpath).split(os.pathsep)
        path = os.pathsep.join(filter(os.path.isabs, folders))
        program = shutil.which("git", path=path)
        if program is None:
            raise GitFailed(top, "git is not on the PATH", hint="install git", code="no_git")
        self._command = [program, "-C", top, *_OPTIONS]
        self._environment = {**_ENVIRONMENT, "PATH": path, "HOME": str(home.path)}

        facts = self.run("rev-parse", "--is-shallow-repository", "--show-toplevel")
        shallow, _, found = facts.removesuffix("\n").partition("\n")
        if not (os.path.isdir(found) and os.path.samefile(found, top)):
            raise self._failure(f"its .git is damaged, or is that of {found}")
        self.is_shallow = shallow == "true"
        config = self._config()
        self.is_partial = any(key.endswith((".promisor", ".partialclone")) for key in config)
        self._turn_off_filters(config)

    def run(self, *arguments: str, stdin: str = "") -> str:
        self._problems.check_deadline()
        try:
            done = subprocess.run(
                [*self._command, *arguments],
                input=stdin.encode(),
                capture_output=True,
                env=self._environment,
                cwd="/",
                timeout=min(self._problems.seconds_left(), MAX_TIMEOUT),
            )
        except subprocess.TimeoutExpired as error:
            self._problems.check_deadline()
            raise self._failure("it did not finish") from error
        except OSError as error:
            raise self._failure(str(error.strerror)) from error
        if done.returncode:
            said = done.stderr.decode(errors="replace").splitlines()
            causes = [line[7:] for line in said if line.startswith(("fatal: ", "error: "))]
            raise self._failure(causes[0] if causes else f"it ended with status {done.returncode}")
        return os.fsdecode(done.stdout)

    def _config(self) -> dict[str, str]:
        """The value in force for each key, with included files read."""
        entries = self.run("config", "--list", "--includes", "-z").split("\0")
        return {key: value for key, _, value in (entry.partition("\n") for entry in entries)}

    def _turn_off_filters(self, config: dict[str, str]) -> None:
        """`status` pipes a touched file through its filter, and no single switch prevents it."""
        sections = {key.rpartition(".")[0] for key in config if key.startswith("filter.")}
        wanted = {
            f"{section}.{name}": value
            for section in sections
            for name, value in _FILTER_OFF.items()
        }
        # Not `-c`, which cannot spell a filter that has `=` in its name.
        self._environment["GIT_CONFIG_COUNT"] = str(len(wanted))
        for number, (key, value) in enumerate(wanted.items()):
            self._environment[f"GIT_CONFIG_KEY_{number}"] = key
            self._environment[f"GIT_CONFIG_VALUE_{number}"] = value
        if wanted and not wanted.items() <= self._config().items():
            raise GitFailed(
                self.top, "its filters cannot be turned off", hint="install git 2.31 or later"
            )

    def _failure(self, cause: str) -> GitFailed:
        if "dubious ownership" in cause or "unsafe repository" in cause:
            return GitFailed(
                self.top,
                "it belongs to another user",
                hint="run the query as the user who owns it",
                code="not_owner",
            )
        return GitFailed(self.top, cause, hint="check the repository with `git fsck`")

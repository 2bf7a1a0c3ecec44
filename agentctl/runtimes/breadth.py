"""How much of a command a rule may leave open.

Any program may be one that runs what it is given, so only those listed here get a wildcard. Every
other gets a rule for that very command, unless even that would let it be told what to run.
"""

import os
import re

from agentctl.runtimes.plain_commands import Command, NoRule

_NAME = r"\w[\w:.-]*"
_TASK = rf"(?!(exec|shell|sh|bash|run|env|x)\b){_NAME}"
_CHECKERS = "pytest|mypy|pyright|black|isort|flake8|tsc|eslint|prettier|jest|vitest|ruff"
# Each does one job, whatever follows it.
_ONE_JOB = re.compile(
    "|".join(
        (
            "mkdir|rmdir|touch|rm|cp|mv|ln|chmod|chown|chgrp|tee|curl|kill|unzip|gzip|gunzip",
            "cat|head|tail|wc|ls|grep|cut|tr|uniq|diff|jq|echo|printf|stat|du|df|ps|lsof|tree",
            r"git( -C [\w./~-]+| --no-pager)* (add|commit|push|pull|fetch|checkout|switch|restore"
            "|reset|merge|cherry-pick|revert|stash|branch|tag|rm|mv|clean|status|diff|log|show)",
            "gh (pr|issue|run|release) (list|view|create|edit|comment|close|merge|diff|checks)",
            f"(npm|pnpm|yarn|bun) (test|ci|install|publish|audit|outdated|run {_TASK})",
            f"make {_TASK}",
            "cargo (build|check|test|clippy|fmt|doc)|go (build|test|vet|fmt)",
            rf"((uv|poetry) run )?(python[\d.]* -m )?({_CHECKERS})|npx ({_CHECKERS})",
            "uv (sync|lock)|(docker|podman) (ps|images|logs|inspect|pull)",
            "kubectl (get|describe|logs)|systemctl (status|is-active)",
        )
    )
)
_MAX_PREFIX_WORDS = 7
# These run a script if they are given one, and else their input or an argument.
_INTERPRETERS = re.compile(
    r"((ba|da|z|k|mk|c|tc|fi|a|rba|pw|tcl|wi)?sh|python|pypy|ipython|node|nodejs|tsx|ts-node|perl"
    r"|ruby|irb|php|lua|luajit|julia|Rscript|osascript)(-?[\d.]+[a-z]?)?(\.exe)?"
)
# What these run is in their input, or is a program or a command written in an argument.
_OPEN_ENDED = re.compile(r"[gmn]?awk|xargs|parallel|eval|exec|source|\.|ssh|su|trap|alias|watch")
# With nothing to run, these start a shell.
_LAUNCHERS = ("sudo", "doas", "env", "chroot", "nsenter", "unshare", "script", "busybox")
_ANY_COMMAND = "a rule for `{}` could allow any command"


def open_prefix(command: Command) -> list[str] | None:
    """The first words, if a rule may allow whatever follows them."""
    for count in range(min(len(command.spelled), _MAX_PREFIX_WORDS), 0, -1):
        words = command.spelled[:count]
        if _ONE_JOB.fullmatch(" ".join(words).removeprefix(".venv/bin/")):
            return words
    return None


def check_is_fixed(command: Command) -> None:
    """Raises NoRule unless the words alone say what runs. A rule does not see a command's input."""
    words = command.words
    names = [os.path.basename(word) for word in words]
    if not re.fullmatch(r"[\w./~+@-]+", command.spelled[0]):
        raise NoRule("its program's name is quoted or expanded")
    if command.is_fed or "-" in words or any(it.startswith(("/dev/", "/proc/")) for it in words):
        raise NoRule(f"{_ANY_COMMAND.format(names[0])}, if it runs what its input says")
    if names[0] == "find" and {"-exec", "-execdir", "-ok", "-okdir"}.intersection(words):
        raise NoRule(_ANY_COMMAND.format("find -exec"))
    for at, name in enumerate(names):
        rest = words[at + 1 :]
        if _INTERPRETERS.fullmatch(name):
            is_open = not _names_a_script(rest)
        elif name in _LAUNCHERS:
            is_open = len(rest) < 1 or rest[0].startswith("-") or all("=" in it for it in rest)
        else:
            # As arguments, these two are `docker exec` and a folder, or a file's name.
            is_open = bool(_OPEN_ENDED.fullmatch(name)) and not (at and name in (".", "source"))
        if is_open:
            raise NoRule(_ANY_COMMAND.format(name))
    if names[0] in ("docker", "podman", "kubectl") and {"run", "attach"}.intersection(words):
        raise NoRule(_ANY_COMMAND.format(f"{names[0]} run"))


def _names_a_script(arguments: list[str]) -> bool:
    match arguments:
        case ["-m", module, *_]:
            return module not in ("code", "pdb", "asyncio", "IPython", "runpy", "timeit")
        case [script, *_]:
            return not script.startswith("-") and bool(re.search(r"[./]\w", script))
    return False

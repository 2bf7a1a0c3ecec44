"""How much of a command a rule may leave open.

Any program may be one that runs what it is given, so only those listed here get a wildcard. Every
other gets a rule for that very command, unless even that would let it be told what to run.
"""

import os
import re

from agentctl.runtimes.plain_commands import Command, NoRule

# No argument of these names a program to run, or a file to fill with text of the caller's choice,
# which could be a shell's profile. That rules out more than it seems to: `git push --receive-pack`,
# `git log --output`, `make --eval`, `npm test --script-shell`, `pytest -p`, `curl -o`, `cp`.
_ONE_JOB = re.compile(
    "|".join(
        (
            "mkdir|rmdir|touch|rm|chmod|chown|chgrp|kill",
            "cat|head|tail|wc|ls|grep|cut|tr|diff|jq|echo|stat|du|df|ps",
            r"git( -C [\w./~-]+| --no-pager)* "
            "(add|commit|checkout|switch|restore|reset|branch|tag|rm|clean|status)",
            "gh (pr|issue|run|release) (list|view|create|edit|comment|close|merge|diff|checks)",
            "docker (ps|images|logs|inspect|pull)",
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
# These take commands, or a file's text, from their input. Any call may be given some by a pipe.
_CONSOLES = re.compile(
    r"gdb|lldb|ed|ex|n?vim?|emacs|dc|[sl]?ftp|at|batch|crontab|newgrp|tmux|screen|R|ghci|jshell|erl"
    r"|iex|gnuplot|tee|patch"
)
_OPENS_CONSOLE = {"shell", "dbshell", "console", "repl", "--pdb", "--trace"}
# Whatever these are fed is only text to them.
_FILTERS = ("sort", "uniq", "gzip", "gunzip", "base64", "sha256sum")
# With nothing to run, these start a shell.
_LAUNCHERS = ("sudo", "doas", "env", "chroot", "nsenter", "unshare", "script", "busybox")
# Words that come before the program that does the work.
_PRELUDE = re.compile(
    "|".join((*_LAUNCHERS, r"uvx?|poetry|run|npx|time(out)?|nohup|nice|-n|\d+[smh]?|\w+=.*"))
)
_ANY_COMMAND = "a rule for `{}` could allow any command"


def open_prefix(command: Command) -> list[str] | None:
    """The first words, if a rule may allow whatever follows them."""
    # A variable may turn an argument into a program, as `GIT_EDITOR=sh` does a commit's message.
    if command.variables:
        return None
    for count in range(min(len(command.spelled), _MAX_PREFIX_WORDS), 0, -1):
        words = command.spelled[:count]
        if _ONE_JOB.fullmatch(" ".join(words)):
            return words
    return None


def check_is_fixed(command: Command) -> None:
    """Raises NoRule unless the words alone say what runs. A rule does not see a command's input."""
    words = command.words
    names = [os.path.basename(word) for word in words]
    if not re.fullmatch(r"[\w./~+@-]+", command.spelled[0]):
        raise NoRule("its program's name is quoted or expanded")
    first = next((at for at, it in enumerate(words) if not _PRELUDE.fullmatch(it)), 0)
    # Of the devices, only /dev/null cannot be the command's input.
    is_fed = command.is_fed or any(
        re.search(r"(^|=)(-$|/dev/(?!null$)|/proc/)", it) for it in (*command.variables, *words)
    )
    if (is_fed and names[0] not in _FILTERS) or _is_console(names[first], words[first + 1 :]):
        raise NoRule(f"{_ANY_COMMAND.format(names[first])}, if it runs what its input says")
    if names[0] == "find" and {"-exec", "-execdir", "-ok", "-okdir"}.intersection(words):
        raise NoRule(_ANY_COMMAND.format("find -exec"))
    for at, name in enumerate(names):
        rest = words[at + 1 :]
        if _INTERPRETERS.fullmatch(name):
            is_open = not _names_a_script(rest)
        elif name in _LAUNCHERS:
            is_open = len(rest) < 1 or rest[0].startswith("-") or all("=" in it for it in rest)
        else:
            # As arguments, these are `docker exec` and a folder, a file's or a task's name.
            is_argument = at > first and name in (".", "source", "watch")
            is_open = bool(_OPEN_ENDED.fullmatch(name)) and not is_argument
        if is_open:
            raise NoRule(_ANY_COMMAND.format(name))
    if names[0] in ("docker", "podman", "kubectl") and {"run", "attach"}.intersection(words):
        raise NoRule(_ANY_COMMAND.format(f"{names[0]} run"))


def _is_console(program: str, arguments: list[str]) -> bool:
    # Given a query, a database's client reads no other.
    if program in ("sqlite3", "duckdb"):
        return sum(not it.startswith("-") for it in arguments) < 2 or "-cmd" in arguments
    if program in ("psql", "mysql", "mariadb", "mongosh"):
        return not {"-c", "-e", "--eval"}.intersection(arguments)
    if _CONSOLES.fullmatch(program):
        return [program, *arguments] != ["crontab", "-l"]
    return bool(_OPENS_CONSOLE.intersection(arguments))


def _names_a_script(arguments: list[str]) -> bool:
    match arguments:
        case ["-m", module, *_]:
            return not re.fullmatch("code|i?pdb|asyncio|IPython|runpy|timeit|pickle", module)
        case [script, *_]:
            return not script.startswith("-") and bool(re.search(r"[./]\w", script))
    return False

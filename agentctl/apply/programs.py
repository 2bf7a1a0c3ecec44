"""Finding a runtime now, so that cron and the hook need not: their PATH is not the shell's."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from glob import escape, glob

from agentctl.core.errors import Unreadable
from agentctl.core.files import open_regular
from agentctl.core.home import Home

# Where installers put programs. Root's apply never sees the PATH of the agent's shell.
_IN_THE_HOME = (
    ".local/bin",
    "bin",
    ".npm-global/bin",
    ".bun/bin",
    ".volta/bin",
    ".nvm/versions/node/*/bin",
)


def absolute_command(given: str, home: Home, applied: str) -> str:
    """`given` as it is when its program is not found. `applied` is the last apply's result."""
    if not (words := _words(given)):
        return given
    name, *arguments = words
    folders = [*_folders(home), *(os.path.dirname(word) for word in _words(applied))]
    if "/" in name:
        name = str(home.path / name.removeprefix("~/"))
    if not (program := _which(name, folders)):
        return given
    return shlex.join([*_interpreter(program, folders), program, *arguments])


def _folders(home: Home) -> Iterator[str]:
    yield from home.env.get("PATH", "").split(os.pathsep)
    for pattern in _IN_THE_HOME:
        yield from sorted(glob(f"{escape(str(home.path))}/{pattern}"), reverse=True)


def _interpreter(program: str, folders: list[str]) -> list[str]:
    """What a first line such as `#!/usr/bin/env node` would look for on the PATH."""
    with suppress(OSError, Unreadable), open(open_regular(program)[0], "rb") as file:
        first_line = file.readline(256)
        words = os.fsdecode(first_line[2:]).split() if first_line.startswith(b"#!") else []
        if words and os.path.basename(words[0]) == "env":
            words = words[2:] if words[1:2] == ["-S"] else words[1:]
            # A version manager keeps each node beside the programs that were installed for it.
            if words and (found := _which(words[0], [os.path.dirname(program), *folders])):
                return [found, *words[1:]]
    return []


def _which(name: str, folders: list[str]) -> str | None:
    return shutil.which(name, path=os.pathsep.join(filter(os.path.isabs, folders)))


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return []

"""Finding a program without the shell's PATH, which cron and root's `apply` never see."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from glob import escape, glob
from itertools import chain
from pathlib import Path

from agentctl.core.errors import Unreadable
from agentctl.core.files import open_regular

# Where installers put programs. A relative one is in the home.
_USUAL = (".local/bin", "bin", ".npm-global/bin", ".bun/bin", ".volta/bin")
_OF_MANAGERS = (
    ".nvm/versions/node/*/bin",
    ".config/nvm/versions/node/*/bin",
    ".local/share/fnm/node-versions/*/installation/bin",
    "Library/Application Support/fnm/node-versions/*/installation/bin",
    ".fnm/node-versions/*/installation/bin",
    ".local/share/mise/installs/*/*/bin",
    ".local/share/mise/installs/*/*/*/bin",
    ".local/share/mise/installs/*/*",
    ".asdf/installs/*/*/bin",
    ".volta/tools/image/node/*/bin",
    ".nix-profile/bin",
    ".linuxbrew/bin",
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/usr/local/bin",
    "/opt/local/bin",
)
# Gone when the shell or the login ends: fnm's, Yarn's, nix-shell's, and the user's runtime folder.
_PER_SHELL = re.compile(r"_multishells?[/_]|/xfs-[0-9a-f]+/|/nix-shell[.-]|^/run/user/")
# Each is a script that looks for asdf itself on the PATH.
_SHIMS = "asdf/shims"
_VERSION = re.compile(r"(?<=/)v?\d+(\.\d+)+[^/]*")


class Programs:
    def __init__(self, home: Path, env: Mapping[str, str], earlier: str = "") -> None:
        """`earlier` is the command as it was last found. Its folders may have a new version."""
        self._home = home
        self._path = env.get("PATH", os.defpath).split(os.pathsep)
        self._earlier = [os.path.dirname(word) for word in _words(earlier) if os.path.isabs(word)]

    def absolute(self, given: str) -> str:
        """`given` as it is when its program is not found."""
        return shlex.join(found) if (found := self.command(given)) else given

    def command(self, given: str) -> list[str] | None:
        """Words that need no PATH and outlast this shell. A path is never swapped for another."""
        if not (words := _words(given)):
            return None
        name, *arguments = words
        if "/" in name:
            path = str(self._home / name.removeprefix("~/"))
            program = shutil.which(path) and (_lasting(path) or path)
        else:
            program = self._find(name)
        return [*self._interpreter(program), program, *arguments] if program else None

    def _find(self, name: str, *first: str) -> str | None:
        folders = filter(os.path.isabs, chain(first, self._folders()))
        paths = (os.path.join(folder, name) for folder in folders)
        # Claude Code's installer names each binary for its version, and links to one of them.
        versions = self._newest_first(f".local/share/{escape(name)}/versions/*")
        return next(filter(None, map(_lasting, filter(shutil.which, chain(paths, versions)))), None)

    def _folders(self) -> Iterator[str]:
        yield from (folder for folder in self._path if _SHIMS not in folder)
        yield from (str(self._home / folder) for folder in _USUAL)
        for folder in self._earlier:
            if _SHIMS not in folder:
                yield folder
                yield from self._newest_first(_VERSION.sub("*", escape(folder)))
        for pattern in _OF_MANAGERS:
            yield from self._newest_first(pattern)
        yield from (folder for folder in [*self._path, *self._earlier] if _SHIMS in folder)

    def _newest_first(self, pattern: str) -> Iterator[str]:
        found = glob(os.path.join(escape(str(self._home)), pattern))
        yield from sorted(found, key=_with_numbers_padded, reverse=True)

    def _interpreter(self, program: str) -> list[str]:
        """What a first line such as `#!/usr/bin/env node` would look for on the PATH."""
        with suppress(OSError, Unreadable), open(open_regular(program)[0], "rb") as file:
            first_line = file.readline(256)
            words = os.fsdecode(first_line[2:]).split() if first_line.startswith(b"#!") else []
            if words and os.path.basename(words[0]) == "env":
                words = words[2:] if words[1:2] == ["-S"] else words[1:]
                # A version manager keeps each node beside the programs that were installed for it.
                if words and (found := self._find(words[0], os.path.dirname(program))):
                    return [found, *words[1:]]
        return []


def _lasting(path: str) -> str | None:
    """Links are followed no further than they must be: an upgrade moves what they point to."""
    folder, name = os.path.split(path)
    spellings = (path, os.path.join(os.path.realpath(folder), name), os.path.realpath(path))
    return next((each for each in spellings if not _PER_SHELL.search(each)), None)


def _with_numbers_padded(path: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), path)


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return []

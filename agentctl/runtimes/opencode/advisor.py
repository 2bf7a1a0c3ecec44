"""The entries of `permission` that a command lacks. opencode matches each command of a chain."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from agentctl.runtimes.advice import Advisor, Asked, InEffect, defeated_by
from agentctl.runtimes.breadth import check_is_fixed, open_prefix
from agentctl.runtimes.opencode.rules import Line, lines_in
from agentctl.runtimes.opencode.setup import configs_of
from agentctl.runtimes.plain_commands import Command, NoRule, plain_commands
from agentctl.runtimes.transcripts import argument

# It asks a second question if one of these is given a path outside the project.
_TAKE_PATHS = ("cd", "rm", "cp", "mv", "mkdir", "touch", "chmod", "chown", "cat")


class OpencodeAdvisor(Advisor):
    def needed(self, asked: Asked) -> Iterator[str | InEffect]:
        if asked.call.tool != "bash":
            raise NoRule("the record does not say if the tool or its folder needed approval")
        cwd = os.path.join(asked.cwd, argument(asked.call, "workdir") or "")
        for command in plain_commands(argument(asked.call, "command") or ""):
            program, *arguments = command.words or [""]
            if any(it.startswith('"$(') for it in command.spelled):
                raise NoRule("opencode asks about the command in a substitution too")
            paths = arguments if program in _TAKE_PATHS else []
            if not all(self._is_inside(cwd, it) for it in (".", *paths)):
                raise NoRule("it has a path outside the project, which is asked about separately")
            if program not in ("", "cd"):
                yield self._for(command)

    def _for(self, command: Command) -> str | InEffect:
        call = Line("bash", command.text, "allow")
        last = next((it for it in reversed(self._lines) if it[0].covers(call)), None)
        if last and last[0].action == "allow":
            return InEffect(str(last[0]), last[1])
        # No wildcard, since it would match a redirection too, as to a shell's profile.
        if command.redirects:
            raise NoRule("opencode matches a redirection as part of the command")
        if not open_prefix(command):
            check_is_fixed(command)
        if set(command.text) & set("*?\\"):
            raise NoRule("a rule cannot spell it")
        for line, path, is_projects in self._lines:
            # `apply` puts ours after a default of the user's, but a project's rules come later.
            wins = is_projects or line.outranks(call) or line[:2] == call[:2]
            if wins and line.action != "allow" and line.covers(call):
                raise defeated_by(str(line.action), str(line), path)
        return str(call)

    def _is_inside(self, cwd: str, word: str) -> bool:
        path = Path(os.path.normpath(os.path.join(cwd, word)))
        return not word.startswith("~") and path.is_relative_to(self.project_folders()[-1])

    @cached_property
    def _lines(self) -> list[tuple[Line, Path, bool]]:
        """In the order that they are loaded, each with its file and whether that is a project's."""
        users, projects = configs_of(self.home, self.project_folders())
        return [
            (line, path, configs is projects)
            for configs in (users, projects)
            for path, config in configs.items()
            for line in lines_in(config)
        ]

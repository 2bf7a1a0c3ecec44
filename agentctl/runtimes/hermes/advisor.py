"""The entry of `command_allowlist` that a command lacks. Hermes matches the whole of its text."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from agentctl.runtimes.advice import Advisor, Asked, InEffect, defeated_by
from agentctl.runtimes.breadth import check_is_fixed, open_prefix
from agentctl.runtimes.hermes.config import CONFIG_FILE, read_config
from agentctl.runtimes.hermes.rules import HermesRules
from agentctl.runtimes.plain_commands import NoRule, plain_commands
from agentctl.runtimes.rules import value_at
from agentctl.runtimes.settings import Settings, as_texts
from agentctl.runtimes.transcripts import argument


class HermesAdvisor(Advisor):
    def needed(self, asked: Asked) -> Iterator[str | InEffect]:
        line = (argument(asked.call, "command") or "").strip()
        if asked.call.tool != "terminal" or not line:
            raise NoRule("Hermes has rules only for commands")
        path = self._folder / CONFIG_FILE
        denied, allowed = (
            as_texts(value_at(self._config, HermesRules.LISTS[it])) for it in ("deny", "allow")
        )
        for glob in (it for it in denied if fnmatchcase(line.lower(), it.strip().lower())):
            raise defeated_by("deny", glob, path)
        is_compound = re.search(r"[\n;&|<>`]|\$\(", line)
        for entry in allowed:
            # An answer of "always" saves the name of the danger, which the result gives too.
            if f"({entry})" in asked.said + asked.reason or (
                not is_compound and fnmatchcase(line, entry.strip())
            ):
                yield InEffect(entry, path)
                return
        if is_compound:
            raise NoRule("Hermes matches no rule to a chain, a pipe or a redirection")
        for command in plain_commands(line):
            prefix = " ".join(open_prefix(command) or ())
            if prefix and line.startswith(f"{prefix} "):
                yield f"{_literal(prefix)} *"
            elif " " in line and command.spelled:
                # A single word would be read as the name of a danger.
                check_is_fixed(command)
                yield _literal(line)

    @cached_property
    def _folder(self) -> Path:
        """Each profile has its own settings, beside its sessions."""
        folder = self.transcript.parent
        return folder.parent if folder.name == "sessions" else folder

    @cached_property
    def _config(self) -> Settings:
        return read_config(self._folder, self.problems)


def _literal(text: str) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", text)

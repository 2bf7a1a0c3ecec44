"""The rules that a call lacks, given those in Claude Code's user, project and managed settings."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from agentctl.runtimes.advice import Advisor, Asked, InEffect, defeated_by
from agentctl.runtimes.claude import root
from agentctl.runtimes.claude.managed import managed_files
from agentctl.runtimes.claude.needs import Need, Needs
from agentctl.runtimes.claude.rules import ONLY_MANAGED
from agentctl.runtimes.plain_commands import NoRule
from agentctl.runtimes.rules import value_at
from agentctl.runtimes.settings import Settings, as_object, as_texts, read_settings


class _Rule(NamedTuple):
    effect: str
    text: str
    path: Path
    # What a path that starts with one slash is relative to.
    anchor: Path


class ClaudeAdvisor(Advisor):
    def needed(self, asked: Asked) -> Iterator[str | InEffect]:
        tool = asked.call.tool or ""
        for rule in self._rules:
            if rule.effect != "allow" and rule.text == tool:
                raise defeated_by(rule.effect, rule.text, rule.path)
        folders = self.started_in, self.home.path, root(self.home)
        for need in list(Needs(asked, *map(str, folders))):
            matching = [it for it in self._rules if self._matches(it, need, tool)]
            for rule in (it for it in matching if it.effect != "allow"):
                raise defeated_by(rule.effect, rule.text, rule.path)
            if need.content is None and need.targets:
                continue
            if matching:
                yield InEffect(matching[0].text, matching[0].path)
            elif isinstance(need.content, NoRule):
                raise need.content
            elif self._policy:
                raise NoRule(f"`{ONLY_MANAGED}` is set in {self._policy}")
            else:
                yield f"{need.kind}({need.content})" if need.content else need.kind

    @cached_property
    def _managed(self) -> dict[Path, Settings]:
        return managed_files(self.problems)

    @cached_property
    def _policy(self) -> Path | None:
        given = [
            (path, it[ONLY_MANAGED]) for path, it in self._managed.items() if ONLY_MANAGED in it
        ]
        return given[-1][0] if given and given[-1][1] is True else None

    @cached_property
    def _rules(self) -> list[_Rule]:
        shared = self.started_in / ".claude/settings.json"
        own = root(self.home) / "settings.json"
        anchors = {shared: self.started_in, own: own.parent}
        for folder in (self.started_in, self.project_folders()[-1]):
            anchors[folder / ".claude/settings.local.json"] = folder
        files = {} if self._policy else {it: read_settings(it, self.problems) for it in anchors}
        found: list[_Rule] = []
        for path, settings in (self._managed | files).items():
            for effect in ("deny", "ask", "allow"):
                texts = as_texts(value_at(settings, ("permissions", effect)))
                if effect == "allow":
                    folders = as_texts(value_at(settings, ("permissions", "additionalDirectories")))
                    texts += (
                        f"Read({'/' * it.startswith('/')}{it.rstrip('/')}/**)" for it in folders
                    )
                    if texts and path == shared != own and not self._is_trusted():
                        continue
                found += (_Rule(effect, it, path, anchors.get(path, path.parent)) for it in texts)
        return found

    def _is_trusted(self) -> bool:
        """Until a person has said so, a project's own settings allow nothing."""
        folder = root(self.home)
        state = (
            self.home.path if folder == self.home.path / ".claude" else folder
        ) / ".claude.json"
        projects = as_object(read_settings(state, self.problems).get("projects"))
        folders = (self.started_in, *self.started_in.parents)
        return any(value_at(projects, (str(it), "hasTrustDialogAccepted")) for it in folders)

    def _matches(self, rule: _Rule, need: Need, tool: str) -> bool:
        kind, has_content, content = rule.text.removesuffix(")").partition("(")
        allows = rule.effect == "allow"
        if kind.startswith("mcp__"):
            return not content and (fnmatchcase(tool, kind) or tool.startswith(f"{kind}__"))
        if not has_content or content == "*":
            # A bare `Edit` is that tool alone, and `Bash` opens no path.
            return kind == tool and (tool != "Bash" or need.kind == tool)
        if need.kind in ("Read", "Edit"):
            # What may be edited may be read, and what may not be read may not be edited.
            is_about = kind in (need.kind, "Edit" if allows else "Read")
            return is_about and self._covers(rule, content, need.targets[0])
        # Only a deny or an ask looks past a variable.
        targets = need.targets[:2] if allows else need.targets
        return kind == need.kind and any(map(_wildcards(content).fullmatch, targets))

    def _covers(self, rule: _Rule, pattern: str, path: str) -> bool:
        starts = {"//": Path("/"), "~/": self.home.path, "/": rule.anchor, "./": self.started_in}
        start = next((it for it in starts if pattern.startswith(it)), "")
        relative = os.path.relpath(path, starts.get(start, self.started_in))
        if relative.split("/")[0] == "..":
            return False
        line = re.sub(r"\\([()])", r"\1", pattern.removeprefix(start)).removesuffix("/**")
        is_anchored = start not in ("", "./") or (rule.effect == "allow" and "/" in pattern)
        try:
            return GitIgnoreSpec.from_lines(["/" * is_anchored + line]).match_file(relative)
        except (ValueError, re.error):
            return False


def _wildcards(content: str) -> re.Pattern[str]:
    """A last ` *` or `:*` stands for any arguments, or none."""
    text = re.sub(r"\\([\\()])", r"\1", content.strip())
    fixed = re.sub(r"[ :]\*$", "", text)
    first, *others = map(re.escape, fixed.split("*"))
    # Atomic, so that many stars cost no more than one.
    middle = "".join(f"(?>.*?{it})" for it in others[:-1]) + "".join(
        f".*{it}" for it in others[-1:]
    )
    return re.compile(first + middle + "( .*)?" * (fixed != text), re.DOTALL)

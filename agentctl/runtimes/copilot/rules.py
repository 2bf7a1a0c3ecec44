"""Copilot's rules. A user has no setting for them, so they go on the command line of each job."""

import re

from agentctl.runtimes.rules import Inexpressible, Portable, Rule, Rulebook
from agentctl.store.applied import AddedRule

# It knows a call by its program, and for these by the next word too.
_WITH_SUBCOMMANDS = (
    *("git", "gh", "npm", "npx", "yarn", "pnpm", "cargo", "go", "pip", "dotnet", "mvn", "gradle"),
)

# One that it cannot parse would keep the job from starting.
_OWN_FORM = re.compile(r"([a-z][\w.-]*)(?:\(([^()\s][^()]*)\))?")
_WORDS = re.compile(r"[\w./+=@:-]+( [\w./+=@:-]+)*")
_TOOLS = {"Bash": "shell", "Read": "read", "Edit": "write", "WebFetch": "url"}
_ONLY_PREFIXES = "its rules for commands take any arguments, as in `Bash(git push *)`"


class CopilotRules(Rulebook):
    MAY_REFUSE_OUR_TOOLS = True
    IS_ONLY_FOR_JOBS = True
    MISSES = "the session is not a job, or it comes after `A=1` or `timeout`, or by its path"

    def translated(self, rule: Rule) -> list[AddedRule]:
        portable = Portable.of(rule.text)
        own = _own_form(portable) if portable else rule.text
        if not (own.isprintable() and (found := _OWN_FORM.fullmatch(own))):
            raise Inexpressible("a rule is `kind` or `kind(argument)`, as in `shell(git push:*)`")
        if found[1] == "shell" and found[2]:
            _check_command(found[2].removesuffix(":*"), rule)
        return [AddedRule((), f"--{rule.effect}-tool={own}")]

    def job_arguments(self) -> list[str]:
        return list(dict.fromkeys(str(it.value) for each in self.entries.values() for it in each))


def _own_form(portable: Portable) -> str:
    tool, content = portable
    if tool.startswith("mcp__") and content is None:
        server, _, name = tool.removeprefix("mcp__").removesuffix("__*").partition("__")
        if server in _TOOLS.values() or "*" in server + name:
            raise Inexpressible("it names one MCP server, and one tool or all")
        return f"{server}({name})" if name else server
    if tool in _TOOLS and content in (None, "*"):
        return _TOOLS[tool]
    if tool != "Bash":
        raise Inexpressible("it has no equivalent; use its own form, as in `write(.env)`")
    if not portable.command.endswith(" *"):
        raise Inexpressible(_ONLY_PREFIXES)
    return f"shell({portable.command.removesuffix(' *')}:*)"


def _check_command(command: str, rule: Rule) -> None:
    if not _WORDS.fullmatch(command):
        raise Inexpressible("it matches only a command's first words, with no wildcard or quotes")
    words = command.split()
    if rule.effect == "allow" and len(words) > 1 + (words[0] in _WITH_SUBCOMMANDS):
        raise Inexpressible(
            "it allows a whole program, or one subcommand of " + ", ".join(_WITH_SUBCOMMANDS)
        )

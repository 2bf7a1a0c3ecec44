"""What Claude Code checks before it makes a call, as the real program was seen to.

A rule for a command says nothing of the files that it touches, and some checks no rule passes.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from agentctl.runtimes.advice import Asked
from agentctl.runtimes.breadth import check_is_fixed, open_prefix
from agentctl.runtimes.claude.permissions import FILE_RULES, QUESTIONS, domain_of, path_of
from agentctl.runtimes.plain_commands import Command, NoRule, is_glob, plain_commands, unquoted
from agentctl.runtimes.transcripts import argument

# It runs these without asking. A form that is missing here only costs a rule too many.
_READ_ONLY = re.compile(
    r"(cd|ls|cat|head|tail|wc|grep|rg|cut|tr|jq|echo|printf|pwd|true|false|which|whoami|sleep|diff"
    r"|stat|file|du|df|basename|dirname|realpath|test|\[|uname|id|nl|column|type|find"
    r"|git (status|diff|log|show|rev-parse|ls-files))( .*)?"
    r"|(sort|uniq)( -[bcdfhinruV]+)*|date( \+\S+)?|sed -n '?[\d,]+p'?( [^-]\S*)?|ps aux"
    r"|git branch( -[arv]+| --show-current)?|git remote -v",
    re.DOTALL,
)
_ACTS = re.compile(r"-(delete|exec|ok|fprint|fls)\w*|--(pre|output|ext-diff)\b.*")
# These set a variable, take their program from a file, or wrap a command in an unusual way.
_UNFOLLOWED = re.compile(
    r"(read|mapfile|declare|typeset|local|let|timeout|time|nohup|nice|stdbuf)( |$)"
    r"|(printf|test|\[) .*(?<= )-v|(jq|grep|rg) .*(?<= )(-[a-zA-Z]*f|--(from-|raw|slurp)?file)\b"
)
# It checks the paths that these are given. The first operand of the second group is no path.
_READERS = {"cd", "ls", "cat", "head", "tail", "wc", "cut", "diff", "stat", "file", "nl", "column"}
_READERS |= {"sort", "uniq", "find", "du", "tree", "od", "hexdump", "strings", "paste"}
_SEARCHERS = {"grep", "rg", "jq", "sed"}
_WRITERS = {"mkdir", "rmdir", "touch", "rm", "cp", "mv", "tee"}
# It matches a rule to what follows these. Any other variable must be in the rule.
_WRAPPERS = re.compile(
    r"(?:(?:CI|NODE_ENV|COLUMNS|TZ|TERM|NO_COLOR|FORCE_COLOR|RUST_LOG|RUST_BACKTRACE|GOOS"
    r"|GOARCH|CGO_ENABLED|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE)=[\w./:-]+ +)*"
    r"(?:(?:timeout \d+[smh]?|time|nohup|nice -n \d+|nice) +)*(?=[\w./][^\s=]*(?: |$))"
)
_PROTECTED = re.compile(
    r"/(\.(git|vscode|idea|husky|devcontainer|cargo|yarn|mvn|config/git)|\.claude(?!/worktrees/.))"
    r"(/|$)|/(\.(gitconfig|gitmodules|(bash|z)\w+|profile|envrc|ripgreprc|npmrc|yarnrc.*|pnp.*"
    r"|bazel\w+|pre-commit-config.*|(mcp|claude|devcontainer)\.json)|\.?lefthook[^/]*|bunfig\.toml"
    r"|(gradle|maven)-wrapper\.properties|pyrightconfig\.json)$|~\d|[. ](/|$)",
    re.IGNORECASE,
)
_HOLDS_LOGINS = re.compile(
    r"/\.(ssh|aws|gnupg|kube)(/|$)|/\.(claude|config|credentials\.json|netrc|git-credentials)$"
)
# A rule can open these, but what is written there may later be run with no question. In a project:
_RUNS_LATER = re.compile(
    r"/(\.(githooks|codex|opencode|pi|hermes|cursor|gemini|copilot|github/hooks|venv)|node_modules"
    r"|site-packages)(/|$)|/opencode\.jsonc?$",
    re.IGNORECASE,
)
_SYSTEM = re.compile(r"/(etc|s?bin|lib\w*|boot|dev|proc|sys|run|var/spool|usr(?!/src/.))(/|$)")
_RUNS_CODE = re.compile(
    r"exec|eval|shell|bash|terminal|command|python|spawn|run_?(code|script)|start_process"
    r"|[_-](ssh|repl)([_-]|$)|__run$",
    re.IGNORECASE,
)
_ALWAYS_ASKS = "Claude Code asks about {} whatever the rules"
# Of its codes for why it asked, those that a rule can answer.
_ANSWERABLE = re.compile(
    r"|unknown|workingDir|subcommandResults|bashMiss:no-rule-match|(rule|mode):\w+"
)


class Need(NamedTuple):
    """`kind` is the tool that a rule names. `targets` are the texts that it may match."""

    kind: str
    targets: tuple[str, ...]
    # What to put in the rule's parentheses, or why nothing can be.
    content: str | NoRule | None


class Needs:
    def __init__(self, asked: Asked, started_in: str, home: str, root: str) -> None:
        self._asked, self._started_in, self._home = asked, started_in, home
        self._cwd, self._root = asked.cwd, root

    def __iter__(self) -> Iterator[Need]:
        """Raises NoRule."""
        call = self._asked.call
        tool = call.tool or ""
        if tool == "Bash":
            yield from self._of_line(argument(call, "command") or "")
        elif tool in FILE_RULES:
            if path := path_of(call):
                yield self._file(FILE_RULES[tool], path, is_folder=tool in ("Glob", "Grep"))
        elif tool == "WebFetch":
            if host := domain_of(call):
                yield Need(tool, (f"domain:{host}",), f"domain:{host}")
        elif tool == "Skill":
            if re.fullmatch(r"[\w:.-]+", name := (argument(call, "skill") or "").lstrip("/")):
                yield Need(tool, (name,), name)
        elif tool in QUESTIONS:
            raise NoRule(_ALWAYS_ASKS.format(tool))
        elif tool == "WebSearch" or re.fullmatch(r"mcp__[\w-]+__[\w-]+", tool):
            runs = _RUNS_CODE.search(tool)
            yield Need(tool, (), runs and NoRule("a rule for this tool could allow any command"))
        else:
            yield Need(tool, (), NoRule("a rule would allow all that this tool can do"))
        is_find = self._asked.reason == "bashMiss:semantics" and "-delete" in str(call.input)
        if not (is_find or _ANSWERABLE.fullmatch(self._asked.reason)):
            raise NoRule(_ALWAYS_ASKS.format(f"this ({self._asked.reason[:60]})"))

    def _of_line(self, line: str) -> Iterator[Need]:
        commands = plain_commands(line)
        if re.search(r"/proc/.*/environ", line):
            raise NoRule(_ALWAYS_ASKS.format("a process's environment"))
        has_moved, written = False, set[str]()
        for command in commands:
            if not command.spelled:
                raise NoRule("it sets a variable for the commands after it")
            inner = _unwrapped(command)
            program, *operands = inner.words
            program = os.path.basename(program)
            _check_can_be_followed(inner)
            changes = program in (*_WRITERS, "git", "cd", "sed") or command.writes
            if has_moved and (changes or any(it.startswith("..") for it in operands)):
                raise NoRule(_ALWAYS_ASKS.format("git, a write or a move back after a `cd`"))
            if program == "find" and "-delete" in operands and command.text != line.strip():
                raise NoRule("`find -delete` is matched only when it is the whole call")
            files = list(self._files_of(inner))
            yield from files
            if written and not open_prefix(inner) and program not in _WRITERS | _READERS:
                named = {os.path.normpath(os.path.join(self._cwd, it)) for it in inner.words}
                # A rule for a folder covers all that is in it.
                is_named = any(f"{it}/".startswith(f"{path}/") for it in named for path in written)
                if is_named or any(it.startswith("~") for it in inner.words):
                    raise NoRule("rules to write a file and to run it could allow any command")
            written.update(it.targets[0] for it in files if it.kind == "Edit" and it.content)
            is_free = (
                _READ_ONLY.fullmatch(" ".join(inner.spelled))
                and not any(map(_ACTS.fullmatch, operands))
                and not inner.variables
                # Alone, with no file to explain it, it must be what was asked about.
                and (files or len(commands) > 1)
            )
            texts = command.text, inner.text, " ".join(inner.words)
            yield Need("Bash", texts, None if is_free else _pattern(inner))
            if program == "cd":
                before, self._cwd = self._cwd, self._absolute(operands[0] if operands else "~")
                has_moved = self._cwd != before

    def _files_of(self, command: Command) -> Iterator[Need]:
        program, arguments = os.path.basename(command.spelled[0]), command.spelled[1:]
        operands = [it for it in arguments if not it.startswith("-")]
        reads, writes = list(command.reads), list(command.writes)
        if program in ("cp", "mv") and operands != arguments:
            raise NoRule(_ALWAYS_ASKS.format(f"`{program}` with options"))
        changed = operands if program in _WRITERS else []
        if program == "sed" and not _READ_ONLY.fullmatch(" ".join(command.spelled)):
            if operands[:1] in (["''"], ['""']):
                raise NoRule("it takes the script of BSD's `sed -i` for a path")
            changed = operands[1:]
        elif program in _READERS | _SEARCHERS or command.spelled[:2] == ["git", "diff"]:
            reads += operands[program in _SEARCHERS :]
        if any(map(is_glob, changed + writes)):
            raise NoRule(_ALWAYS_ASKS.format("a change to files that a wildcard names"))
        for word in changed:
            need = self._file("Edit", unquoted(word))
            if f"{self._cwd}/".startswith(f"{need.targets[0].rstrip('/')}/") and "rm" in program:
                raise NoRule(_ALWAYS_ASKS.format("removing a folder that it works in"))
            # The command's own rule does for these, though a deny of the path still wins.
            is_covered = program != "tee" and self._is_inside(need.targets[0])
            yield need._replace(content=None) if is_covered else need
        yield from (self._file("Edit", unquoted(word)) for word in writes)
        for word in reads:
            if not self._is_inside(self._absolute(unquoted(word))):
                if is_glob(word):
                    raise NoRule("it reads outside the working directory, by no plain path")
                is_folder = program in ("cd", "ls", "find", "du", "tree", "grep", "rg")
                yield self._file("Read", unquoted(word), is_folder)

    def _file(self, kind: str, named: str, is_folder: bool = False) -> Need:
        path = self._absolute(named)
        if kind == "Edit" and (_PROTECTED.search(path) or "sensitive file" in self._refusal):
            raise NoRule(_ALWAYS_ASKS.format("a change to settings or another protected file"))
        if not path.isprintable() or re.search(r"[?\\]|\s$", path):
            return Need(kind, (path,), NoRule("a rule cannot spell its path"))
        if os.path.realpath(path) != path and os.path.realpath(self._cwd) == self._cwd:
            raise NoRule("its path leads through a link")
        if _HOLDS_LOGINS.search(path):
            return Need(kind, (path,), NoRule("its rule would open keys or logins"))
        if kind == "Edit" and self._may_be_run(path):
            why = "a rule to change settings, hooks or programs could allow any command"
            return Need(kind, (path,), NoRule(why))
        is_folder = is_folder and not os.path.isfile(path)
        # A rule for a folder covers all that is in it.
        if path.count("/") < 2 and (is_folder or path == "/" or os.path.isdir(path)):
            return Need(kind, (path,), NoRule("its rule would open a whole top-level folder"))
        if f"{self._home}/".startswith(f"{path}/"):
            return Need(kind, (path,), NoRule("its rule would open the whole home"))
        # One slash would mean "beside the settings file".
        start, rest = ("~", path.removeprefix(self._home)) if named[:2] == "~/" else ("/", path)
        pattern = start + re.sub(r"[][*]", r"\\\g<0>", rest)
        return Need(kind, (path,), pattern + "/**" * is_folder)

    def _may_be_run(self, path: str) -> bool:
        """Outside a project, what is hidden or in `bin` is taken to be settings or a program."""
        is_project = not f"{self._home}/".startswith(f"{self._started_in.rstrip('/')}/")
        if is_project and self._is_inside(path):
            return bool(_RUNS_LATER.search(path.removeprefix(self._started_in)))
        is_settings = f"{path}/".startswith(f"{self._root}/")
        is_named = _SYSTEM.match(path) or re.search(r"/\.|/bin(/|$)", path.removeprefix(self._home))
        return is_settings or bool(is_named or _RUNS_LATER.search(path))

    @property
    def _refusal(self) -> str:
        return self._asked.said if self._asked.said.startswith("Claude requested") else ""

    def _absolute(self, path: str) -> str:
        if path == "~" or path.startswith("~/"):
            path = self._home + path[1:]
        elif path.startswith("~") or path == "-":
            raise NoRule("it has a path that the shell expands")
        return "/" + os.path.normpath(os.path.join(self._cwd, path)).lstrip("/")

    def _is_inside(self, path: str) -> bool:
        return f"{path}/".startswith(f"{self._started_in.rstrip('/')}/")


def _unwrapped(command: Command) -> Command:
    if not (wrapper := _WRAPPERS.match(command.text)) or not wrapper[0]:
        return command
    spelled = [*command.variables, *command.spelled][len(wrapper[0].split()) :]
    return replace(command, variables=[], spelled=spelled, text=command.text[wrapper.end() :])


def _check_can_be_followed(command: Command) -> None:
    if _UNFOLLOWED.match(" ".join(command.spelled)):
        raise NoRule(_ALWAYS_ASKS.format(f"this use of `{command.spelled[0]}`"))
    if any("~" in it or it.startswith("IFS=") for it in command.variables):
        raise NoRule(_ALWAYS_ASKS.format("such a variable"))
    if any(it.startswith("~") for it in command.reads + command.writes):
        raise NoRule(_ALWAYS_ASKS.format("a redirection with `~`"))
    if any(re.search(r"\n[ \t]*#", it) for it in command.spelled):
        raise NoRule(_ALWAYS_ASKS.format("a quoted line that starts with `#`"))


def _pattern(command: Command) -> str | NoRule:
    try:
        if prefix := open_prefix(command):
            fixed, rest = " ".join(prefix), " *"
        else:
            # What `tee` writes takes a rule of its own.
            if command.spelled[0] != "tee":
                check_is_fixed(command)
            fixed, rest = command.text, ""
    except NoRule as why:
        return why
    if "*" in fixed:
        return NoRule("a `*` in it would be a wildcard in the rule, and could allow any command")
    return re.sub(r"[\\()]", r"\\\g<0>", fixed) + rest

"""Reading the shell commands that agents run."""

import os
import re
from collections.abc import Iterator

from agentctl.core.events import Event
from agentctl.runtimes.transcripts import SkillUse, argument

MAX_COMMAND_CHARS = 4000

_OPERATOR_CHARS = "();|&\n"
_PLAIN = r"""[^ \t\r\n();|&#'"\\]"""
_PIECE = r"""'[^']*+'|"[^"\\]*+(?:\\.[^"\\]*+)*"|\\."""
_QUOTED = f"(?s){_PIECE}"
# A comment; an operator or a plain word; or a word with quotes, and any quote that stays open.
_WORD = (
    rf"""(?s)#[^\n]*\n?|([();|&\n]+|{_PLAIN}++(?!['"\\]))"""
    rf"""|(?=[^ \t\r])((?:{_PLAIN}++|{_PIECE})*)(['"\\].*)?"""
)
# A command may follow these words at once.
_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{", "time"}
# These only prepare the ground for another command, or close a construct.
SCAFFOLDING = {"cd", "export", "set", "for", "done", "fi", "}", "[", "[["}
_PRINTERS = {"cat", "head", "less", "more", "bat", "nl", "sed"}
_HAS_SUBCOMMANDS = (
    "agentctl|apt|apt-get|aws|az|brew|bun|bundle|cargo|deno|docker|dotnet|gcloud|gh|git|go|gradle|"
    "helm|kubectl|make|mvn|npm|npx|pip3?|pnpm|podman|poetry|sudo|systemctl|terraform|uvx?|yarn"
)
# What they run says more than they do.
_RUNNERS = r"(uv|npm|pnpm|yarn|bun|poetry|pipenv) run|(bundle|pnpm) exec|python[\d.]* -m"

_WRITES = (
    r"(?:tee|patch|cp|mv|rm)\b|(?:sed|perl) (?:.* )?(?:-[a-zA-Z]*i|--in-place)"
    r"|git (?:apply|checkout|switch|restore|reset|revert|stash|bisect|merge|rebase|pull)\b"
    r"|(?:python[\d.]*|node|ruby) (?:- ?)?<<|.* --(?:fix|write)\b|(?:.* )?>>? ?(?!/dev/)[^ >]"
)


def shell_command(call: Event) -> str | None:
    """What a call has a shell run. Runtimes give it as one string, or as the words of one."""
    words = [text for key, text in call.parts if key in ("command", "cmd")]
    return words[-1] if words[1:-1] in (["-c"], ["-lc"]) else " ".join(words) or None


def pipelines(command: str) -> list[list[list[str]]]:
    """The words of each stage of each pipeline, without leading assignments and keywords."""
    found: list[list[list[str]]] = [[[]]]
    for word in _words(command[:MAX_COMMAND_CHARS]):
        if word and not word.strip(_OPERATOR_CHARS):
            if word.strip("()") in ("|", "|&"):
                found[-1].append([])
            else:
                found.append([[]])
        elif found[-1][-1] or not (word in _KEYWORDS or ("=" in word and re.match(r"\w+=", word))):
            found[-1][-1].append(word)
    return [[words for words in stages if words] for stages in found]


def _words(command: str) -> Iterator[str]:
    """As `shlex` gives them, which reads a character at a time and takes five times as long."""
    for plain, quoted, left_open in re.findall(_WORD, command):
        if left_open:
            # Often in a here-document. The words before it are still right.
            return
        if plain or quoted:
            yield plain or re.sub(_QUOTED, _unquoted, quoted)


def _unquoted(piece: re.Match[str]) -> str:
    text = piece[0]
    if text[0] == "\\":
        return text[1]
    return (
        re.sub(r'\\(["\\])', r"\1", text[1:-1]) if text[0] == '"' and "\\" in text else text[1:-1]
    )


def simple_commands(command: str) -> list[list[str]]:
    return [words for stages in pipelines(command) for words in stages]


def command_prefix(command: str) -> str | None:
    """The program, with its subcommand if it takes one: `git push`, `rm`."""
    commands = simple_commands(command)
    working = (words for words in commands if words[0] not in SCAFFOLDING)
    words = next(working, commands[0] if commands else [])
    # Cut short at `git`, the prefix would cover every subcommand.
    if with_options := re.match(r"git( -[Cc] \S+| --no-pager)+ [a-z][\w-]*", " ".join(words)):
        return with_options[0]
    if re.fullmatch(rf"({_HAS_SUBCOMMANDS}) [a-z][\w:-]*", " ".join(words[:2])):
        return " ".join(words[:2])
    return words[0] if words else None


def program_of(command: str) -> str | None:
    """Like `command_prefix`, but with what a runner runs: `npm run build`, `git commit`."""
    if run := re.search(rf"(?<![\w-])({_RUNNERS}) [a-z][\w:-]*", command[:MAX_COMMAND_CHARS]):
        return run[0]
    prefix = command_prefix(command)
    return prefix and re.sub(r"^git .* ", "git ", prefix)


def printed_files(command: str) -> list[str]:
    """Each file that the command prints. Searching, listing or writing one is no read."""
    return [
        word
        for words in simple_commands(command)
        if os.path.basename(words[0]) in _PRINTERS
        and not any(word.startswith((">", "<<", "-i", "--in-place")) for word in words)
        for word in words[1:]
        if not re.match(r"-|\d>|[\d,$]+p?$|s/", word)
    ]


def writes_files(command: str) -> bool:
    """In one of the usual ways to edit from a shell. A program may write without showing it."""
    return any(re.match(_WRITES, " ".join(words)) for words in simple_commands(command))


def printed_skill_files(command: str) -> list[str]:
    files = printed_files(command) if "SKILL.md" in command else []
    return [path for path in files if os.path.basename(path) == "SKILL.md"]


def patched_files(patch: str) -> list[str]:
    """Each file that a patch in the `*** Begin Patch` form names."""
    named = re.findall(r"^\*\*\* (?:\w+ File|Move to): *(\S.*)", patch, re.MULTILINE)
    return [path.strip() for path in named]


def files_read(call: Event, shell: str, reader: str, key: str) -> list[SkillUse]:
    """What may be a skill: a file that the `shell` tool prints, or the `reader` tool's `key`."""
    if call.tool == shell:
        return [SkillUse(path=it) for it in printed_skill_files(argument(call, "command") or "")]
    path = argument(call, key) if call.tool == reader else None
    return [SkillUse(path=path)] if path else []

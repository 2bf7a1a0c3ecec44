"""Which files a shell command runs or prints, after its `cd`s and its variables."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from agentctl.runtimes.shell import printed_skill_files

MAX_COMMAND_CHARS = 20_000
MAX_WORD_CHARS = 4096
_MOST_NESTED = 3

_OPERATOR_CHARS = "();|&\n`"
_HERE_DOCUMENT = r"""(?ms)(?<!<)<<-? *['"\\]?(\w+)['"]?([^\n]*\n).*?(?:^\t*\1$|\Z)"""
_VARIABLE = r"\$(\w+)|\$\{(\w+)(?::?[-=]([^}]{0,400}))?\}"
_SHELLS = r"(ba|z|da|k|fi)?sh"
# Each runs what follows its options.
_RUNNERS = re.compile(
    r"if|then|elif|else|while|until|do|!|\{|time|env|exec|nohup|nice|timeout|sudo|xargs|stdbuf"
    r"|command|uvx?|poetry|pipenv|pipx|pdm|conda|npx|bunx|pnpm|bundle|go|deno|bun"
    rf"|{_SHELLS}|source|\.|(python|pypy)[\d.]*|node|tsx|ts-node|ruby|perl|php|lua|Rscript|pwsh"
    r"|swift|java|osascript"
)
# Between a runner and its file: an option, a number, a subcommand or an assignment.
_BETWEEN = r"(?s)-.*|[\d.]*\d[smhd]?|run|\w+=.*"
_TAKES_A_VALUE = {"--with", "--with-requirements", "--python", "--project", "--env-file"}
_TAKES_A_VALUE |= {"--require", "--import", "--loader", "--signal", "-X", "-W", "-o", "-I"}
# With these a program checks a file or finds it, or runs text in place of one.
_RUNS_NO_FILE = (
    rf"{_SHELLS} -n|command -[vV]|(node|bun) (--check|-[cep])|(perl|ruby) -\w*[ce]|php -[lr]"
    r"|(python|pypy)[\d.]* -c"
)


class Reached(NamedTuple):
    # It starts with `$` where a variable that only the shell knew stands for its first folders.
    path: str
    # Otherwise it is a SKILL.md that is printed.
    is_run: bool


def files_reached(
    command: str, cwd: str, variables: Mapping[str, str], depth: int = 0
) -> Iterator[Reached]:
    """To list, search, copy or edit a script, or to print it, is not to run it."""
    # Most commands that mention a skill only look at it, and splitting one into words is slow.
    programs = re.findall(r"(?:^|[;&|(`\n])[ \t]*([^\s;&|()`]+)", command[:MAX_COMMAND_CHARS])
    if "SKILL.md" not in command and all(map(_runs_no_script, programs)):
        return
    known = {**variables, "PWD": cwd}
    outside: list[str] = []
    for words in _commands(command):
        if words == ["("]:
            outside.append(known["PWD"])
        elif words == [")"] or words == ["popd"]:
            known["PWD"] = outside.pop() if outside else known["PWD"]
        else:
            lines = [it for word in words for it in re.findall(r"\$\(([^()]*)\)", word)]
            words = _after_assignments(words, known)
            if words[:1] in (["cd"], ["pushd"]):
                outside += [known["PWD"]] if words[0] == "pushd" else []
                target = next((it for it in words[1:] if it[:1] != "-"), known.get("HOME", "/"))
                known["PWD"] = _from(known["PWD"], target)
                continue
            script, line = _what_is_run(words)
            if script:
                yield Reached(_from(known["PWD"], script), True)
            for path in printed_skill_files(shlex.join(words)):
                yield Reached(_from(known["PWD"], path), False)
            for inner in filter(None, [*lines, line]) if depth < _MOST_NESTED else ():
                yield from files_reached(inner, known["PWD"], known, depth + 1)


def _runs_no_script(program: str) -> bool:
    return program.isalnum() and not _RUNNERS.fullmatch(program)


def _commands(command: str) -> list[list[str]]:
    """The words of each. A bracket stands alone."""
    text = re.sub(_HERE_DOCUMENT, r"<<\2", command[:MAX_COMMAND_CHARS]).replace("\\\n", " ")
    # shlex would drop a comment's line end with it, and take the `#` of `a#b` for one.
    text = re.sub(r"(?m)^[ \t]*#.*| # [^\n\"]*$", "", text)
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_OPERATOR_CHARS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    # The words before an open quote are still right.
    with suppress(ValueError):
        for word in lexer:
            if word and not word.strip(_OPERATOR_CHARS):
                commands += [*([char] for char in word if char in "()"), []]
            else:
                commands[-1].append(word)
    return [words for words in commands if words]


def _after_assignments(words: list[str], known: dict[str, str]) -> list[str]:
    """The other words, expanded. The assignments go into `known`."""
    for place, word in enumerate(words):
        if assigned := re.fullmatch(r"(\w+)=(.*)", word, re.DOTALL):
            known[assigned[1]] = _expanded(assigned[2], known)
        elif word not in ("export", "local", "readonly", "then", "else", "do", "{"):
            return [_expanded(it, known) for it in words[place:]]
    return []


def _expanded(word: str, known: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        default = found[3] and _expanded(found[3], known)
        return known.get(found[1] or found[2]) or default or f"${found[1] or found[2]}"

    word = re.sub(r"^~(?=/|$)", "$HOME", word[:MAX_WORD_CHARS])
    return re.sub(_VARIABLE, value, word)[:MAX_WORD_CHARS]


def _what_is_run(words: list[str]) -> tuple[str | None, str | None]:
    """A file, or else a line that is handed to another shell."""
    runner, rest = "", iter(words)
    for word in rest:
        if _RUNNERS.fullmatch(name := os.path.basename(word)):
            runner = name
        elif not runner:
            return word if "/" in word else None, None
        elif re.fullmatch(_RUNS_NO_FILE, f"{runner} {word}"):
            break
        elif re.fullmatch(rf"{_SHELLS} -[a-z]*c", f"{runner} {word}"):
            return None, next(rest, None)
        elif word == "-m":
            module = next(rest, "")
            return module.replace(".", "/") + ".py" if "." in module else None, None
        elif word in _TAKES_A_VALUE or (runner, word) == ("sudo", "-u"):
            next(rest, None)
        elif word != "<" and not re.fullmatch(_BETWEEN, word):
            return word if "/" in word or "." in word else None, None
    return None, None


def _from(folder: str, path: str) -> str:
    whole = path if path.startswith("$") else os.path.join(folder, path)
    return os.path.normpath(whole)[:MAX_WORD_CHARS]

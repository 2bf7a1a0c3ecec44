"""A command line as the commands that a permission rule is matched against.

Unlike `shell.py`, it keeps each command as it was spelled, and guesses nothing: it refuses a line
whose text does not say what will run.
"""

import re
import shlex
from dataclasses import dataclass, field

from agentctl.runtimes.shell import MAX_COMMAND_CHARS

# How a commit's message is usually given. It is as fixed as a quoted string.
_MESSAGE = r""""\$\(cat <<'(?P<end>\w+)'\n(?:(?!\s*(?P=end)\b).*\n)*(?P=end)\n\s*\)\""""
_TOKEN = re.compile(
    rf"""(?P<blank>[ \t]+|\\\n|\#.*)
    |<<(?P<document>'\w+'|"\w+")|<<[ ](?P<spaced>'\w+'|"\w+")
    |(?P<copy>\d?>&\d(?![^\s;&|]))
    |(?P<redirection>&>>?|\d?>>?(?![&|(])|<(?![<>&(]))
    |(?P<operator>&&|\|\||[;|\n])
    |(?P<word>(?-x:{_MESSAGE})(?![^\s;&|])
        |(?:[^\s;&|<>()'"\\$`]|'[^']*'|"(?:[^"\\$`]|\\[^\n]|\$(?="))*"|\\\S)+)""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.""", re.DOTALL)
_BRANCHES = ("if", "then", "elif", "else", "fi", "!")
_BLOCKS = ("for", "while", "until", "case", "select", "function", "coproc", "{", "[[")
_UNCHECKED = "it has {}, so no rule can match what it runs"


class NoRule(ValueError):
    """Why no rule is suggested."""


@dataclass
class Command:
    # Both as they were spelled, quotes and all.
    variables: list[str] = field(default_factory=list)
    spelled: list[str] = field(default_factory=list)
    # From the first variable to the last word.
    text: str = ""
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    redirects: bool = False
    # By a pipe, a file or a here-document.
    is_fed: bool = False

    @property
    def words(self) -> list[str]:
        return list(map(unquoted, self.spelled))


def unquoted(word: str) -> str:
    if word.startswith('"$(') or not _QUOTED.search(word):
        return word
    return "".join(shlex.split(word))


def is_glob(word: str) -> bool:
    return bool(re.search(r"[*?[]", _QUOTED.sub("", word)))


def plain_commands(line: str) -> list[Command]:
    """Raises NoRule."""
    if len(line) > MAX_COMMAND_CHARS:
        raise NoRule(f"it is longer than {MAX_COMMAND_CHARS:,} characters")
    found, at, start = [Command()], 0, 0
    redirection, documents = "", list[str]()
    while at < len(line):
        if not (token := _TOKEN.match(line, at)):
            raise NoRule(_UNCHECKED.format(_named(line[at:])))
        command, text, at = found[-1], token[0], token.end()
        if token["operator"]:
            is_continued = command.is_fed and not command.text
            found.append(Command(is_fed=text == "|" or is_continued))
            while text == "\n" and documents:
                ending = re.compile(rf"^{documents.pop(0)}$", re.MULTILINE).search(line, at)
                at = ending.end() if ending else len(line)
        elif marker := token["document"] or token["spaced"]:
            documents.append(marker[1:-1])
            command.is_fed = command.redirects = True
        elif token["redirection"] or token["copy"]:
            redirection, command.redirects = token["redirection"], True
        elif token["word"] and redirection:
            command.is_fed |= redirection == "<"
            if text != "/dev/null":
                (command.reads if redirection == "<" else command.writes).append(text)
            redirection = ""
        elif token["word"] and (command.text or text not in _BRANCHES):
            _check(text, command)
            start = start if command.text else token.start()
            is_variable = not command.spelled and re.match(r"[A-Za-z_]\w*=", text)
            (command.variables if is_variable else command.spelled).append(text)
            command.text = line[start:at]
    if redirection or any(it.redirects and not it.spelled for it in found):
        raise NoRule(_UNCHECKED.format("a redirection on its own"))
    return [it for it in found if it.text]


def _check(word: str, command: Command) -> None:
    bare = "" if word.startswith('"$(') else _QUOTED.sub("_", word)
    if not command.spelled and word in _BLOCKS:
        raise NoRule(_UNCHECKED.format("a loop or a block"))
    if re.search(r"\{[^{}]*(,|\.\.)|^=.|~\[", bare):
        raise NoRule(_UNCHECKED.format("a word that the shell expands"))
    if command.redirects:
        raise NoRule(_UNCHECKED.format("a word after a redirection"))


def _named(rest: str) -> str:
    if rest.startswith("<<"):
        return "a here-document that the shell expands"
    if rest.startswith("&"):
        return "a job in the background"
    if rest.startswith(("(", ")")):
        return "a subshell"
    return "a variable or a substitution" if re.search("[$`(]", rest) else "unusual quoting"

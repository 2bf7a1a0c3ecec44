"""Which programs a command line runs, and which of them a failure was of."""

import re
from collections.abc import Iterator
from os.path import basename
from typing import NamedTuple

from agentctl.runtimes.shell import MAX_COMMAND_CHARS, SCAFFOLDING, command_prefix, pipelines

_MOST_NESTED = 4
_OUTPUT_CHARS = 20_000

# Each runs the command that follows it. With it are those of its options that take a value.
_WRAPPERS = {
    "sudo": "-u -g -C -D --user --group",
    "doas": "-u",
    "env": "-u -C --unset --chdir",
    "timeout": "-s -k --signal --kill-after",
    "gtimeout": "-s -k --signal --kill-after",
    "nice": "-n",
    "time": "-f -o",
    "xargs": "-I -n -P -L -d -a",
    "npx": "-p --package",
    "uvx": "-p --from --with --python",
    "uv run": "-p -w --with --python --project --directory --package --extra --group --env-file",
    "conda run": "-n -p --name --prefix",
    "micromamba run": "-n -p --name --prefix",
    **dict.fromkeys(("nohup", "exec", "command", "stdbuf", "xvfb-run", "cross-env", "bunx"), ""),
    **dict.fromkeys((f"{it} run" for it in ("poetry", "pipenv", "pdm", "pipx", "hatch")), ""),
    **dict.fromkeys((f"{it} exec" for it in ("bundle", "npm", "pnpm", "yarn")), ""),
    **dict.fromkeys(("pnpm dlx", "yarn dlx"), ""),
}
# Options that may stand between a program and its subcommand, each with a value.
_PLACES = r"^(\S+)(?: (?:-[CcfFn]|--(?:prefix|filter|cwd|dir|context|namespace)) \S+| --\S+)+"
_HERE_DOCUMENT = r"""(?s)(?<!<)<<-? ?['"]?(\w+)['"]?([^\n]*)\n.*?(?:\n\s*\1\b|\Z)"""
# They fail as a way of saying "no", or when a guess at a path was wrong.
_PROBES = {
    *("grep", "rg", "test", "diff", "which", "ls", "cat", "head", "tail", "find", "cd", "wc"),
    *("[", "[[", "egrep", "type", "pgrep", "pushd"),
}
_CHORES = {
    *("echo", "printf", "true", "false", "exit", "sleep", "pwd", "mkdir", "touch", "rm", "chmod"),
    *("tee", "sort", "uniq", "cut", "tr", "less", "unset", "popd", "eval", "trap", "git add"),
    *("nvm", "conda", "git status"),
}
# How some programs word a failure without naming themselves.
_VOICES = (
    (r"\berror TS\d", "tsc"),
    (r"^(FAILED|ERROR) \S+\.py|^E   |\b\d+ failed\b.* in [\d.]+s", "pytest"),
    (r"^Found \d+ errors? in \d+ files? \(", "mypy"),
    (r"^Found \d+ errors?\b|^[Ww]ould reformat", "ruff"),
    (r"^(fatal: |error: (pathspec|failed to push)|CONFLICT \()", "git"),
    (r"^error(\[E\d+\]|: could not compile)", "cargo"),
    (r"^npm (ERR!|error)", "npm"),
    (r"^ERROR: (No matching distribution|Could not (find a version|install))", "pip"),
    (r"^Traceback \(most recent", "python"),
)


class Program(NamedTuple):
    # With its subcommand, if it takes one: `git push`, `npm run build`.
    name: str
    arguments: tuple[str, ...] = ()
    is_fed_by_a_pipe: bool = False
    is_scaffolding: bool = False

    @property
    def key(self) -> str:
        """The same however the program is reached or versioned."""
        if self.name.isalpha():
            return self.name
        program, *rest = self.name.split(" ")
        if versioned := re.match(r"(python|pip)[\d.]+$", program := basename(program)):
            program = versioned[1] + program[versioned.end() :]
        return " ".join([program, *(word for word in rest if word != "run")])

    @property
    def is_a_probe(self) -> bool:
        return self.name in _PROBES

    @property
    def rank(self) -> int:
        """Lowest for the one that a command line is most likely there to run."""
        if self.is_scaffolding:
            return 4
        return 2 * (self.is_a_probe or self.name in _CHORES) + self.is_fed_by_a_pipe


def programs_in(command: str, depth: int = 0) -> list[Program]:
    found: list[Program] = []
    for stages in pipelines(_plain(command)):
        for place, words in enumerate(stages):
            for program in _programs_of(_unwrapped(words), depth):
                found.append(program._replace(is_fed_by_a_pipe=True) if place else program)
    return found


def main_program(programs: list[Program]) -> Program:
    """Of equals the last, for which the others prepare; but of a pipe's stages the first."""
    if len(programs) == 1:
        return programs[0]
    best = min(program.rank for program in programs)
    equals = [program for program in programs if program.rank == best]
    return equals[0 if best else -1]


def culprit(programs: list[Program], fault: str, output: str) -> Program:
    """By the surest sign that there is in the `fault` line, or in the rest of the output."""
    if len(programs) == 1:
        return programs[0]
    for program in programs:
        name = re.escape(basename(program.name.partition(" ")[0]))
        signs = rf"(^|: |/){name}(:\d+)?: |not found: {name}$|^{name}\[\d+\]: "
        if re.search(signs, fault):
            return main_program([it for it in programs if _first(it) == _first(program)])
    working = [program for program in programs if program.rank == 0]
    output = f"{output[:_OUTPUT_CHARS]}\n{output[_OUTPUT_CHARS:][-_OUTPUT_CHARS:]}"
    for text in (fault, output) if len(working) > 1 else ():
        voices = (name for sign, name in _VOICES if re.search(sign, text, re.MULTILINE))
        for voice in voices:
            if speakers := [it for it in working if _first(it) == voice]:
                return _last_named(speakers, output) or speakers[-1]
        if named := _last_named(working, text):
            return named
    return main_program(programs)


def _first(program: Program) -> str:
    return program.key.partition(" ")[0]


def _last_named(programs: list[Program], text: str) -> Program | None:
    """A chain stops at its failure, so the last to leave a trace is the one."""
    for program in reversed(programs):
        if re.search(rf"(?<![\w./-]){re.escape(program.key.split(' ')[-1])}(?![\w/-])", text):
            return program
    return None


def _plain(command: str) -> str:
    """Without what would be taken for commands: here-documents, substitutions, redirections."""
    text = command[:MAX_COMMAND_CHARS].replace("\\\n", " ")
    if "<<" in text:
        text = re.sub(_HERE_DOCUMENT, r"\2", text)
    for _ in range(_MOST_NESTED if "(" in text else 0):
        text = re.sub(r"[$<]\([^()]*\)", "_", text)
    if "&" in text:
        text = re.sub(r"\d?>&[\d-]|&(?=>)", " ", text)
    # A comment takes its line's end with it.
    return text.replace("|\n", "| ").replace("\n", "\n;")


def _unwrapped(words: list[str]) -> list[str]:
    while words:
        program = basename(words[0])
        wrapper = program if program in _WRAPPERS else " ".join([program, *words[1:2]])
        if wrapper == "command" and words[1:2] == ["-v"]:
            return ["which"]
        if wrapper in _WRAPPERS:
            rest = words[len(wrapper.split()) :]
            while rest and re.match(r"-|\w+=|[\d.]+[smhd]?$", rest[0]):
                rest = rest[1 + (rest[0] in _WRAPPERS[wrapper].split()) :]
        else:
            is_a_module = wrapper.endswith(" -m") and re.fullmatch(r"python[\d.]* -m", wrapper)
            rest = words[2:] if is_a_module else []
        if not rest:
            break
        words = rest
    return words


def _programs_of(words: list[str], depth: int) -> Iterator[Program]:
    program, arguments = words[0], words[1:]
    if "/" in program and re.search(r"(^|/)\.?bin/", program) and not program.endswith(".sh"):
        program = basename(program)
    if program in ("bash", "sh", "zsh", "dash"):
        script = next((it for it in arguments if not re.match(r"[-+]|pipefail$", it)), program)
        if not any(re.fullmatch(r"-[a-z]*c", it) for it in arguments[: len(arguments) - 1]):
            yield Program(script)
        elif depth < _MOST_NESTED:
            yield from programs_in(script, depth + 1)
    elif program in ("source", ".") and arguments:
        yield Program(arguments[0], is_scaffolding=True)
    elif program in SCAFFOLDING:
        yield Program(program, is_scaffolding=True)
    elif program:
        line = " ".join([program, *arguments[:12]])
        if places := re.match(_PLACES, line):
            line = places[1] + line[places.end() :]
        script_run = re.match(r"(npm|pnpm|yarn|bun) run [a-z][\w:-]*|docker compose [a-z]+", line)
        prefix = script_run[0] if script_run else command_prefix(" ".join(line.split(" ")[:2]))
        name = prefix if prefix and prefix.startswith(program) else program
        yield Program(name, tuple(arguments))

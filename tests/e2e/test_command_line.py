import json
import os
import pty
import re
import shlex
import signal
import subprocess
import termios
from contextlib import suppress
from importlib.metadata import version

import pytest

from agentctl.cli.reference import walk
from agentctl.cli.root import root
from agentctl.cli.verb import Verb
from agentctl.runtimes import RUNTIMES
from tests.support.sandbox import COMMAND

CONTEXTS = list(walk(root()))
VERB_EXAMPLES = [
    example
    for ctx in CONTEXTS
    # The sample has no journal, so none of its lessons has a history.
    if isinstance(ctx.command, Verb) and ctx.info_name != "history"
    for example in ctx.command.examples
]
GREP = ("--sample", "sessions", "self", "grep", "-i", "migration")


def start(box, *args, env=None, **streams):
    return subprocess.Popen(
        [COMMAND, *args], env=box.env | (env or {}), cwd=box.workspace, **streams
    )


def on_terminal(box, *args, columns=80, env=None):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    shown = b""
    with start(box, *args, env=env, stdout=theirs, stderr=theirs):
        os.close(theirs)
        # Linux ends a terminal's output with an error.
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    return shown.decode()


@pytest.mark.parametrize("ctx", CONTEXTS, ids=lambda ctx: ctx.command_path)
def test_every_help_has_an_example(box, ctx):
    done = box.run(*ctx.command_path.replace("[AGENT]", "self").split()[1:], "--help")
    assert done.returncode == 0
    assert re.search(r"Examples:\n  .*agentctl ", done.stdout)


@pytest.mark.parametrize("example", VERB_EXAMPLES)
def test_every_verb_example_runs_on_the_sample(box, example):
    done = box.run("--sample", *shlex.split(example)[1:])
    # The sample has not been applied, which `doctor` finds.
    assert (done.returncode, done.json()["errors"]) == (5 if "doctor" in example else 0, [])


def test_help_needs_no_agent(box):
    assert "--ignore-case" in box.run("sessions", "grep", "--help").stdout
    assert "perms" in box.run("sessions", "self", "--help").stdout


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("sessions grep all foo", "`agentctl sessions all grep foo`"),
        ("ws search all", "`agentctl ws search self all`"),
        ("sessions grpe x", "did you mean 'grep'"),
        ("sessions self grpe x", "did you mean 'grep'"),
        ("sessions self grep --force", "after `--`"),
        ("sessions self grep two words", "quotes"),
        ("sessions self grep x --role boss", "'boss' is not one of 'user'"),
        ("sessions self grep (", "pattern"),
        ("mem self --limit -1", "--limit"),
        ("mem self --since soon", "'soon'"),
        ("mem self -o xml", "'xml'"),
        ("mem all -l team", "key=value"),
        ("--sample mem scout", "only the agent `self`"),
    ],
)
def test_a_mistake_gives_the_document_and_says_what_to_do(box, line, says):
    done = box.run(*line.split())
    [error] = done.json()["errors"]
    assert (done.returncode, done.items) == (2, [])
    assert says in f"{error['message']} {error['hint']}"
    assert says in done.stderr


def test_a_mistake_is_reported_in_the_format_that_follows_it(box):
    assert box.run("mem", "self", "--bogus", "-o", "table").stdout == ""
    lines = box.run("mem", "self", "--bogus", "--output=jsonl").stderr.splitlines()
    assert json.loads(lines[-1])["errors"][0]["code"] == "bad_usage"


def test_a_terminal_gets_a_table_that_fits_and_honours_no_color(box):
    assert "\x1b[1;31mmigration\x1b[0m" in on_terminal(box, *GREP)
    plain = on_terminal(box, *GREP, columns=60, env={"NO_COLOR": "1"})
    assert "\x1b" not in plain
    assert max(map(len, plain.splitlines())) == 60


def test_each_session_id_in_a_table_is_enough_for_show(box):
    listing = box.run("--sample", "sessions", "self", "list", "-o", "table").stdout
    ids = re.findall(r"  ([0-9a-f]{8}\S*)  ", listing)
    assert len(ids) == len(listing.splitlines()) - 1
    for short in (min(ids), max(ids)):
        shown = box.run("--sample", "sessions", "self", "show", short, "-o", "table")
        assert shown.stdout.startswith(f"session {short}")


@pytest.mark.parametrize("format", ["json", "table"])
def test_output_is_utf8_in_any_locale(box, format):
    box.write(box.workspace / "a.txt", "needle 数据 🎉\n")
    env = {"LANG": "C", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"}
    assert "数据 🎉" in box.run("ws", "search", "self", "needle", "-o", format, env=env).stdout


@pytest.mark.parametrize("args", [GREP, (*GREP, "-o", "table"), ("--help",)])
def test_a_closed_pipe_is_quiet(box, args):
    reader, writer = os.pipe()
    os.close(reader)
    with start(box, *args, stdout=writer, stderr=subprocess.PIPE) as process:
        os.close(writer)
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("args", [GREP, ("--help",)])
def test_a_full_disk_is_a_clear_error(box, args):
    with open("/dev/full", "wb") as full:
        process = start(box, *args, stdout=full, stderr=subprocess.PIPE)
    assert process.communicate()[1].startswith(b"error: cannot write the output: No space left")
    assert process.returncode == 1


def test_ctrl_c_is_quiet(box):
    box.write(box.workspace / "a.txt", "needle\n" * 5000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = start(box, "ws", "search", "self", "needle", "--limit", "0", **pipes)
    # It has begun to write, and the rest does not fit in the pipe.
    process.stdout.read(1)
    process.send_signal(signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == (b"", 130)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("se", ["sessions"]),
        ("sessions s", ["self", "show", "secrets"]),
        ("sessions grep x --ro", ["--role"]),
        ("mem a", ["all"]),
        ("ws search x --reg", ["--regex"]),
        ("sessions list --runtime c", [name for name in RUNTIMES if name.startswith("c")]),
        ("sessions self ''", ["list", "grep", "show", "perms", "secrets", "gaps"]),
        ("sessions self grep x --ro", ["--role"]),
        ("sessions self grep x --role a", ["assistant"]),
        ("skills self --state ''", ["active", "stale", "archived"]),
        ("-o js", ["json", "jsonl"]),
    ],
)
def test_bash_completes_commands_and_choices(box, typed, offered):
    script = f"""
        eval "$(agentctl completion bash)"
        COMP_WORDS=(agentctl {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        $(complete -p agentctl | sed 's/.*-F //')
        echo "${{COMPREPLY[@]}}"
    """
    env = box.env | {"PATH": f"{COMMAND.parent}:{box.env['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True).split() == offered


def test_help_lists_each_command_once_under_its_task(box):
    sections = re.findall(r"(?m)^(\S.*):\n((?:  .*\n)+)", box.run("--help").stdout)
    listed = {heading: re.findall(r"(?m)^  (\w+)  ", lines) for heading, lines in sections}
    assert listed["Run a fleet"] == ["agents", "hosts", "library"]
    assert sorted(name for names in listed.values() for name in names) == sorted(root().members)


def test_the_version_is_the_installed_one(box):
    assert box.run("--version").stdout == f"agentctl {version('agentctl')}\n"


@pytest.mark.parametrize("line", ["sessions self grep x", "mem self", "ws changes self"])
def test_a_verb_on_self_imports_only_what_it_needs(box, line):
    done = box.run(*line.split(), env={"PYTHONVERBOSE": "1"})
    imported = set(re.findall(r"^import '([\w.]+)'", done.stderr, re.MULTILINE))
    groups = {name: f"agentctl.cli.{name}" for name in root().members}
    groups["mem"] = "agentctl.cli.knowledge"
    assert done.returncode == 0
    assert imported & set(groups.values()) == {groups[line.split()[0]]}
    assert not imported & {"pydantic", "paramiko", "rich", "tabulate", "wcwidth"}
    assert not imported & {"agentctl.store.thinking", "agentctl.verbs.health_rows"}

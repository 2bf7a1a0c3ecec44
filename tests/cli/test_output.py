import json

import pytest
import typer

from agentctl.cli.commands import Subcommand, program
from agentctl.cli.options import Output
from agentctl.cli.output import format_of, print_value
from agentctl.cli.program import run
from agentctl.cli.root import root
from agentctl.core.errors import BadInput, Denied
from agentctl.core.problems import Problem
from agentctl.verbs import queries
from agentctl.verbs.answer import AgentCounts, Answer
from agentctl.verbs.rows import HitCount

DENIED = Problem("ada", "denied", "not yours", "ask an admin")
DOWN = Problem("scout", "unreachable", "no route", "check the host")
ITEMS = [HitCount(agent="self", count=3), HitCount(agent="scout", count=4)]


def answer(answered=1, **fields):
    return Answer(agents=AgentCounts(asked=2, answered=answered), **fields)


@pytest.fixture
def cli(monkeypatch, capfd):
    """Runs a command line against a fleet that gives, or raises, `reply`."""

    def call(line, reply=None):
        def ask(*request, **_):
            call.asked = request
            if isinstance(reply, BaseException):
                raise reply
            return reply or answer()

        monkeypatch.setattr("agentctl.fleet.routing.ask", ask)
        return run(root(), line.split(), []), *capfd.readouterr()

    return call


@pytest.mark.parametrize("format", ["json", "jsonl", "table"])
@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (answer(), 0),
        (answer(warnings=[Problem("self", "odd", "odd")]), 0),
        (answer(errors=[DENIED]), 4),
        (answer(0, errors=[DENIED, DENIED]), 3),
        (answer(0, errors=[DENIED, DOWN]), 1),
        (Denied("no", hint="ask"), 3),
        (BadInput("no", hint="fix"), 2),
        (KeyError("oops"), 1),
        (BrokenPipeError("a worker's, not stdout"), 1),
        (KeyboardInterrupt(), 130),
    ],
)
def test_the_exit_status_says_how_it_went(cli, reply, status, format):
    assert cli(f"mem all -o {format}", reply)[0] == status


def test_flags_reach_the_query(cli):
    cli(
        "sessions all grep -iF --role USER --role tool --tool Bash --session 48 --lane Cron -C 2 "
        "--since 2026-01-02T03:04Z --count --limit 0 --no-redact --timeout 5 -l a=b=c -l d= -- -x"
    )
    wanted = queries.Grep(
        pattern="-x",
        role=("user", "tool"),
        tool="Bash",
        session="48",
        lane="cron",
        ignore_case=True,
        fixed_strings=True,
        context=2,
        count=True,
        since="2026-01-02T03:04:00.000Z",
        limit=0,
        redact=False,
        timeout=5,
    )
    assert cli.asked[:3] == ("all", wanted, {"a": "b=c", "d": ""})


@pytest.mark.parametrize(
    ("line", "query"),
    [
        ("sessions self grep x", queries.Grep(pattern="x")),
        ("sessions self perms", queries.Perms()),
        ("sessions self perms --all --lane cron", queries.Perms(all=True, lane="cron")),
        ("sessions self list --lane cron --limit 2", queries.ListSessions(lane="cron", limit=2)),
        (
            "sessions self show s --event e -C1",
            queries.ShowSession(session="s", event="e", context=1),
        ),
        ("mem self --type user --grep x", queries.ListMemory(type="user", grep="x")),
        ("skills self --state Stale --usage", queries.ListSkills(state="stale", usage=True)),
        (
            "candidates --kind skill --status staged",
            queries.ListCandidates(kind="skill", status="staged"),
        ),
        ("ws changes self", queries.WorkspaceChanges()),
        (
            "ws search self x -s --regex --glob a --glob b",
            queries.WorkspaceSearch(query="x", regex=True, case_sensitive=True, glob=("a", "b")),
        ),
    ],
)
def test_each_command_sends_its_query(cli, line, query):
    cli(line)
    assert cli.asked[:2] == ("self" if "self" in line else None, query)


def test_jsonl_has_items_on_stdout_and_the_rest_on_stderr(cli):
    _, out, err = cli("-o JSONL mem all", answer(items=ITEMS, errors=[DOWN], truncated=True))
    assert [json.loads(line)["count"] for line in out.splitlines()] == [3, 4]
    assert list(json.loads(err)) == ["schema", "truncated", "agents", "errors", "warnings"]


def test_a_table_keeps_its_remarks_off_stdout(cli):
    reply = answer(
        items=ITEMS, errors=[DOWN], warnings=[Problem("self", "odd", "odd")], truncated=True
    )
    _, out, err = cli("-o json mem all -o table", reply)
    assert out.split() == ["AGENT", "COUNT", "self", "3", "scout", "4"]
    for remark in ("warning: odd", "error: scout: no route", "hint: check", "--limit 0", "partial"):
        assert remark in err


def test_a_failure_never_reads_as_nothing_found(cli):
    assert cli("mem all -o table")[1:] == ("", "note: nothing found\n")
    assert "nothing found" not in cli("mem all -o table", answer(errors=[DOWN]))[2]


@pytest.mark.parametrize("format", ["json", "jsonl", "table"])
def test_messages_cannot_command_the_terminal(cli, format):
    text = "\x1b[2J\x9b\x7f\u202e\u2066\u061c é"
    reply = answer(errors=[Problem(text, "c", text, text)], warnings=[Problem("self", "c", text)])
    _, out, err = cli(f"mem all -o {format}", reply)
    assert (out + err).replace("\n", "").isprintable()
    if format != "table":
        assert json.loads(out or err)["errors"][0]["message"] == text


def test_a_bug_is_reported_and_can_be_debugged(cli, monkeypatch):
    [error] = json.loads(cli("mem self", KeyError("oops"))[1])["errors"]
    assert error["message"] == "unexpected KeyError: 'oops'"
    assert "AGENTCTL_DEBUG=1" in error["hint"]
    monkeypatch.setenv("AGENTCTL_DEBUG", "1")
    with pytest.raises(KeyError):
        cli("mem self", KeyError("oops"))


def test_another_program_gets_the_same_printing_and_errors(capfd):
    app = typer.Typer()

    @app.command()
    def serve(ctx: typer.Context, refuse: bool = False, output: Output = None):
        if refuse:
            raise Denied("not root", hint="use sudo")
        print_value({"up": True}, format_of(ctx), lambda: ["up"])

    def daemon():
        """A second program."""

    other = program(daemon, {"serve": Subcommand("Serve.", lambda: app)})
    assert run(other, ["serve"], []) == 0
    assert run(other, ["serve", "-o", "table"], []) == 0
    assert run(other, ["serve", "--refuse"], []) == 3
    assert capfd.readouterr() == ('{"up":true}\nup\n', "error: not root\nhint: use sudo\n")

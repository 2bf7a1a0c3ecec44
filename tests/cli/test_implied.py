"""Leaving out `self`, and the compact answer."""

import json
import os

import pytest
from msgspec import convert
from msgspec.structs import replace

from agentctl.cli.reference import walk
from agentctl.cli.root import root
from agentctl.core.errors import BadInput
from agentctl.mcp.replies import MAX_CHARS, of_answer
from agentctl.verbs.answer import AgentCounts, Answer
from agentctl.verbs.rows import Hit
from tests.support.transcripts import FORK, user, write_claude

COMMANDS = {
    " ".join(word for word in ctx.command_path.split()[1:] if word.islower()): ctx.command
    for ctx in walk(root())
}


@pytest.fixture
def ledger(box):
    for name in ("ada", "list"):
        box.write(box.root / f"etc/agents/{name}.yaml", "runtime: pi\n")
    return box


def parsed(command, *words):
    return COMMANDS[command].make_context(command, list(words)).params


@pytest.mark.parametrize(
    ("command", "words", "agent"),
    [
        ("mem", [], "self"),
        ("mem", ["--type", "ada"], "self"),
        ("mem", ["typo"], "typo"),
        ("ws search", ["pear"], "self"),
        ("ws search", ["--glob", "ada", "--", "-x"], "self"),
        ("ws search", ["typo", "pear"], "typo"),
        ("recall", ["why", "ada", "failed"], "self"),
        ("recall", ["--limit", "1", "ada", "failed"], "ada"),
        ("recall", ["all", "failures"], "all"),
        ("recall", ["all failures"], "self"),
        ("recall", ["adda", "failed"], "adda"),
        ("recall", ["ADA", "failed"], "ADA"),
        ("recall", ["ada ", "failed"], "ada "),
        ("recall", ["ada@db-17", "failed"], "ada@db-17"),
        ("recall", ["", "failed"], ""),
        ("recall", ["data", "failed"], "self"),
        ("recall", ["adda"], "self"),
        ("recall", ["--sample", "adda", "failed"], "self"),
        ("curate adopt", ["", "c-7f3a91"], ""),
        ("curate reject", ["bob/", "c-7f3a91"], "bob/"),
        ("think start", ["bob@db-1"], "bob@db-1"),
        ("dream run", ["--since", "90d"], "self"),
        ("curate pin", ["deploy"], "self"),
        ("curate adopt", ["c-7f3a91", "c-0b"], "self"),
        ("curate adopt", ["typo", "c-7f3a91"], "typo"),
        ("think start", ["Why is it slow?"], "self"),
        ("think start", ["--wait", "-"], "self"),
        ("think start", ["typo"], "typo"),
        ("candidates", [], None),
        ("lessons", [], None),
        ("apply", [], None),
    ],
)
def test_self_is_meant_where_nothing_else_can_be(ledger, monkeypatch, command, words, agent):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert parsed(command, *words)["agent"] == agent


def test_a_name_in_the_ledger_wins(ledger):
    assert parsed("sessions", "grep", "list")["agent"] == "self"
    assert parsed("sessions", "list", "grep", "x")["agent"] == "list"
    for words, says in [
        (["recall", "ada"], "`agentctl recall self ada`"),
        (["sessions", "list"], "`agentctl sessions self list`"),
    ]:
        done = ledger.run(*words)
        assert (done.returncode, says in done.stderr) == (2, True), done.stderr


def test_a_wrong_name_fails_as_it_did_or_the_answer_says_whose_it_is(ledger):
    write_claude(ledger, user("it failed"))

    slip = ledger.run("recall", "adda", "failed")
    gone = ledger.run("recall", "scout", "failed").json()

    assert slip.returncode and not slip.items and "`agentctl recall self ...`" in slip.stderr
    assert slip.json() == ledger.run("mem", "adda").json()
    assert gone["items"] and [it["code"] for it in gone["warnings"]] == ["self_implied"]


@pytest.mark.parametrize("unknown", ["agentd.sock", "etc/agents"])
def test_where_the_names_cannot_be_known_a_line_of_0_1_0_keeps_its_agent(box, unknown):
    assert parsed("recall", "ada", "failed")["agent"] == "self"
    # A socket with no ledger beside it, as in a container; or a ledger that cannot be listed.
    (path := box.root / unknown).parent.mkdir(exist_ok=True)
    path.symlink_to(box.home if path.suffix else path)

    assert parsed("recall", "ada", "failed")["agent"] == "ada"
    assert parsed("sessions", "secrets", "list")["agent"] == "secrets"
    assert parsed("sessions", "list")["agent"] == parsed("ws search", "pear")["agent"] == "self"


def test_root_names_the_agent_for_a_change_unless_it_is_alone(box, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.delenv("SUDO_USER", raising=False)
    assert parsed("pause")["agent"] == "self"
    with monkeypatch.context() as sudo, pytest.raises(BadInput, match="root must name"):
        sudo.setenv("SUDO_USER", "ada")
        parsed("pause")
    box.write(box.root / "etc/agents/ada.yaml", "runtime: pi\n")
    with pytest.raises(BadInput, match="root must name"):
        parsed("dream run")
    assert parsed("pause", "self")["agent"] == parsed("mem")["agent"] == "self"


def compact(box, *words):
    done = box.run(*words, "-o", "compact")
    *_, opening, line, closing = done.stdout.splitlines()
    assert (opening, closing) == ("<quoted_data>", "</quoted_data>")
    assert len(done.stdout) <= MAX_CHARS + 1
    return done.returncode, json.loads(line)


def test_a_compact_answer_says_what_was_cut_and_how_to_get_it(box):
    write_claude(box, *(user(f"pear {n} " + "x" * 9000) for n in range(60)))

    status, cut = compact(box, "sessions", "grep", "pear")
    whole = box.run("sessions", "grep", "pear").items
    assert (status, cut["truncated"], len(cut["items"]) + cut["left_out"]) == (0, True, 60)
    assert [it["text"] for it in cut["items"]] == [it["text"] for it in whole[: len(cut["items"])]]
    assert "-o json" in cut["note"]
    _, one = compact(box, "sessions", "show", "1111", "--event", whole[0]["event_id"])
    assert one["items"][0]["text"].endswith("more characters]") and "note" in one
    assert "note" not in compact(box, "sessions", "grep", "pear 7 ")[1]
    status, failed = compact(box, "sessions", "grep", "(")
    assert (status, failed["errors"][0]["code"]) == (2, "bad_pattern")


def test_no_agent_is_crowded_out_in_silence(box):
    write_claude(box, user("pear " * 90))
    hit = convert(*box.items("sessions.grep", pattern="pear"), Hit)

    def cut(names, asked, truncated=False):
        items, agents = [replace(hit, agent=it) for it in names], AgentCounts(asked, asked)
        text = of_answer(Answer(items=items, agents=agents, truncated=truncated)).text
        assert len(text) <= MAX_CHARS
        return json.loads(text.splitlines()[-2])

    two = cut(["busy"] * 99 + ["quiet"], 2, truncated=True)
    assert list(two["left_out_of"].items()) == [("quiet", 1), ("busy", 99 - len(two["items"]))]
    assert "by name" not in two["note"] and "by name" in cut(["busy"], 2, truncated=True)["note"]
    many = cut([f"{n:064}" for n in range(1000)], 1000)
    assert len(many["items"]) + len(many["left_out_of"]) + many["more_agents"] == 1000


@pytest.mark.parametrize("line", ["status", "doctor", "report", "curate show c-7f3a91"])
def test_a_verb_that_prints_in_its_own_way_has_one_too(sample, line):
    assert compact(sample, *line.split())[1]["items"]


def test_it_is_for_a_model_so_it_has_no_excluded_project(box):
    write_claude(box, user("pear in private"))
    write_claude(box, user("pear in public", cwd="/srv/open"), session=FORK)
    box.write(".config/agentctl/self.yaml", "exclude_projects: [/srv/app]\n")

    _, screened = compact(box, "sessions", "grep", "pear")

    assert [it["text"] for it in screened["items"]] == ["pear in public"]
    assert len(box.run("sessions", "grep", "pear").items) == 2

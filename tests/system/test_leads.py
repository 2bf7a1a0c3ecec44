"""A lead reads its team and no other, by every route: real users, agentd, sshd and PostgreSQL."""

import json
from contextlib import closing
from types import SimpleNamespace

import anyio
import pytest

from tests.mcp.test_client import connected, said
from tests.support.hosts import Network
from tests.support.postgres import Cluster, sql
from tests.support.transcripts import PROJECT, SESSION, line, user

BILLING = {"team": "billing"}
TEAM = ["ada", "fay", "flo", "lea"]
# The names and labels of those that are not the lead's to know.
HIDDEN = ("wendy", "walter", "broken", "website")


@pytest.fixture(scope="module")
def fleet(installed):
    """On each host: a lead, a member of its team, and one of another. Tests leave it as it is."""
    with closing(Network(installed)) as network:
        control, far = network.control, network.add_host("far")
        network.enrol(far)
        accounts = {}
        for host, names in (control, ("lea", "ada", "wendy")), (far, ("flo", "fay", "walter")):
            # Only the far lead is in the team that it reads.
            lead = {"reads": "team=billing", "labels": BILLING if host is far else {"own": "yes"}}
            entries = lead, {"labels": BILLING}, {"labels": {"team": "website"}}
            for name, fields in zip(names, entries, strict=True):
                accounts[name] = account = host.add_agent(name, **fields)
                host.write(f"{PROJECT}/{SESSION}.jsonl", line(user(f"pear of {name}")), account)
        control.write_entry("broken", runtime="claude", labels={"team": "website"}, modle="x")
        control.start_agentd()
        yield SimpleNamespace(control=control, far=far, **accounts)


def grep(host, lead, agent, *options):
    return host.run("sessions", agent, "grep", "pear", *options, user=lead)


def agents_in(done):
    assert done.returncode == 0, done.stdout
    return sorted(it["agent"] for it in done.items)


def test_all_is_the_team_on_every_host_and_nothing_tells_of_the_rest(fleet):
    done = grep(fleet.control, fleet.lea, "all")
    assert (agents_in(done), done.json()["agents"]["asked"]) == (TEAM, 4)
    assert done.json()["warnings"] == []

    printed = done.stdout
    for words in (
        *("status all", "doctor all", "candidates", "skills all -l team=websit", "mem wend"),
        *("candidates --group", "lessons --group", "curate history all pears"),
    ):
        done = fleet.control.run(*words.split(), user=fleet.lea)
        assert "bad_usage" not in done.stdout
        printed += done.stdout + done.stderr
    assert "fay" in printed and [it for it in HIDDEN if it in printed] == []


def test_a_member_with_a_broken_entry_is_not_left_out_in_silence(fleet):
    control = fleet.control
    control.write_entry("typo", runtime="claude", labels=BILLING, modle="x")
    try:
        # With the last label, the lead is alone and reads in its own process.
        for words in ("sessions all list", "lessons --group", "status all", "mem all -l own=yes"):
            done = control.run(*words.split(), user=fleet.lea)
            assert done.returncode == 4, done.stdout
            assert [it["code"] for it in done.json()["errors"]] == ["team_incomplete"]
            assert "typo" not in done.stdout
    finally:
        control.path("/etc/agentctl/agents/typo.yaml").unlink()


def test_a_refusal_is_logged_and_the_same_whatever_the_name_is(fleet):
    names, answers = ["wendy", "walter", "broken", "nobody"], set()
    for name in names:
        done = grep(fleet.control, fleet.lea, name)
        answers.add((done.returncode, done.stdout.replace(name, "NAME")))
    assert [status for status, _ in answers] == [3]
    assert grep(fleet.control, fleet.lea, "ada", "--no-redact").returncode == 3
    assert agents_in(grep(fleet.control, fleet.lea, "self", "--no-redact")) == ["lea"]
    assert grep(fleet.control, fleet.ada, "all").returncode == 3

    logged = fleet.control.run("audit", "--decision", "denied", "--caller", "lea").items
    assert [it["agents"] for it in logged[:5]] == [[it] for it in reversed([*names, "ada"])]


def test_the_client_and_mcp_have_the_same_bounds(fleet):
    ask = "import agentctl, json; print(json.dumps(agentctl.query('all', 'sessions.list')))"
    python = fleet.control.network.bin / "python"
    assert agents_in(fleet.control.execute(python, "-Ic", ask, user=fleet.lea)) == TEAM

    async def read():
        words = fleet.control.command("agentctl", "mcp", user=fleet.lea)
        async with connected(words, {}, "/") as client:
            return [
                await said(client, "sessions_grep", pattern="pear", agent=agent)
                for agent in ("all", "walter")
            ]

    (failed, text), (is_refused, why) = anyio.run(read)
    found = json.loads(text.splitlines()[-2])["items"]
    assert (failed, sorted(it["agent"] for it in found)) == (False, TEAM)
    assert is_refused and why.startswith("denied")


def test_a_lead_on_an_enrolled_host_is_told_that_it_sees_only_that_host(fleet):
    done = grep(fleet.far, fleet.flo, "all")
    [warning] = done.json()["warnings"]
    assert (agents_in(done), warning["code"]) == (["fay", "flo"], "this_host_only")
    assert "'far'" in warning["message"] and "'control'" in warning["message"]
    assert grep(fleet.far, fleet.flo, "walter").returncode == 3


def test_a_new_label_holds_here_at_once_and_there_after_apply(fleet):
    control, far = fleet.control, fleet.far

    def label(name, team):
        return control.sudo("agents", "set", name, "labels.team", team).json()["needs_apply"]

    assert (label("ada", "other"), label("fay", "other")) == (False, True)
    assert agents_in(grep(control, fleet.lea, "all")) == ["flo", "lea"]
    assert agents_in(grep(far, fleet.flo, "all")) == ["fay", "flo"]
    assert control.sudo("apply", "fay").returncode == 0
    alone = grep(far, fleet.flo, "all")
    assert (agents_in(alone), len(alone.json()["warnings"])) == (["flo"], 1)

    label("ada", "billing"), label("fay", "billing")
    assert control.sudo("apply", "fay").returncode == 0


def test_postgres_answers_for_the_team_and_a_leads_own_role_for_itself(fleet):
    control, far = fleet.control, fleet.far

    def recalled(agent="all"):
        return control.run("recall", agent, "pear", user=fleet.lea)

    with closing(Cluster()) as cluster:
        url = cluster.new_database()
        for host, names in (control, ("lea", "ada", "wendy")), (far, ("flo", "fay", "walter")):
            for name in names:
                host.check("agentctl", "index", "connect", name, input=url)
                host.check("agentctl", "index", "update", name)
                # So that only the database can answer.
                next(host.path(f"/home/{name}").rglob("recall.db")).unlink()
        control.check("agentctl", "index", "connect", "--agentd", input=url)

        assert sql(url, "SELECT count(*) FROM agentctl.messages") == [(6,)]
        assert agents_in(recalled()) == TEAM
        assert recalled("walter").returncode == 3
        control.sudo("agents", "unset", "fay", "labels.team")
        assert agents_in(recalled()) == ["ada", "flo", "lea"]
        control.sudo("agents", "set", "fay", "labels.team", "billing")

        own = control.path("/home/lea/.config/agentctl/recall.url").read_text()
        assert sql(own, "SELECT text FROM agentctl.messages") == [("pear of lea",)]
        assert sql(own, "SELECT name FROM agentctl.agents") == [("lea",)]
        assert control.execute("test", "-r", "/etc/agentctl/recall.url", user=fleet.lea).returncode

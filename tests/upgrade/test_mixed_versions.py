"""The last release and this one understand each other, over agentd's socket and over SSH."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from agentctl.admin import remote
from agentctl.store.ledger.checking import keys_of
from agentctl.store.ledger.entries import RUNTIME_NAMES, AgentEntry
from tests.support.copies import skill
from tests.support.history import Past
from tests.support.hosts import Network
from tests.support.jobs import get_stuck, ran, schedule
from tests.support.releases import Pair, environment_with
from tests.support.repos import Repo
from tests.support.system import Machine

# Every verb of the last release, with options that find something in the sample home.
QUERIES = {
    "sessions.grep": {"pattern": "MIGRATION", "ignore_case": True, "context": 1, "role": ["user"]},
    "sessions.perms": {"all": True},
    "sessions.gaps": {},
    "sessions.list": {"limit": 3},
    "sessions.show": {"session": "488eb15a"},
    "recall": {"query": "migration", "full": True},
    "mem": {"grep": "migration"},
    "skills": {"usage": True},
    "candidates": {},
    "dream.log": {},
    "think.list": {"status": "done"},
    "think.show": {"run": "t-5f0c2a91"},
    "status": {"since": "2026-01-01T00:00:00.000Z"},
    "doctor": {},
    "report": {"since": "2026-01-01T00:00:00.000Z"},
    "ws.changes": {},
    "ws.search": {"query": "pear", "glob": ["*.md"]},
}
ASK = """
import agentctl, json, sys
queries = json.load(sys.stdin)
json.dump({verb: agentctl.query("ada", verb, **it) for verb, it in queries.items()}, sys.stdout)
"""
# By an agent's name: what the last release is said not to know, and the entry that has it.
TOO_NEW = {
    "private": ("`exclude_projects`", {"exclude_projects": ["/srv/legal"]}),
    "eager": ("`dream_after_failures`", {"dream_after_failures": 5}),
    "served": ("`owner` or the runtime eve", {"runtime": "eve", "owner": "http-basic:ada"}),
    "gem": ("the runtime gemini", {"runtime": "gemini"}),
    "seeker": ("a `github:` registry", {"skill_registries": ["/srv/skills", "github:acme"]}),
}
KNOWN = """
from agentctl.runtimes import RUNTIMES
from agentctl.store.entries import AgentEntry
print(*AgentEntry.key_names(), *RUNTIMES)
"""
MIXES = [("old", "new"), ("new", "old")]


@pytest.fixture(scope="module")
def bins(wheels, installed):
    with environment_with(wheels.old, installed) as old:
        yield Pair(old, installed)._asdict()


@pytest.fixture(scope="module")
def asked(bins):
    """By the versions of the client and of the daemon: each verb's answer, and a refusal."""
    with closing(Machine(bins["old"])) as machine:
        ada = machine.add_agent("ada", workspace="~/work", model_command="false")
        boss, other = machine.add_agent("boss", admin=True), machine.add_agent("other")
        sample = next(bins["old"].parent.glob("lib/*/site-packages/agentctl/sample/home"))
        subprocess.run(["cp", "-rT", sample, ada.pw_dir], check=True)
        Repo(Path(ada.pw_dir, "work")).commit("pear.md")
        # Faults of kinds that the last release has no word for.
        home = Path(ada.pw_dir)
        schedule(home, days=0, triage="0 0 29 2 *")
        ran(home, "triage", 1, "failed", "no credit")
        get_stuck(Past(home))
        machine.give(ada)
        machine.run("dream", "run", "ada")

        answers = {}
        for daemon in bins:
            machine.bin = bins[daemon]
            process = machine.start_agentd()
            for client, machine.bin in bins.items():
                printed = subprocess.check_output(
                    [machine.bin / "python", "-Ic", ASK],
                    input=json.dumps(QUERIES).encode(),
                    **machine.as_user(boss),
                )
                refused = machine.run("mem", "ada", user=other)
                answers[client, daemon] = json.loads(printed) | {"refused": refused}
                if client == "new":
                    answers[client, daemon]["secrets"] = machine.run(
                        "sessions", "ada", "secrets", user=boss
                    )
                    answers[client, daemon]["approved"] = machine.run(
                        "sessions", "ada", "perms", "--approved", user=boss
                    )
                    answers[client, daemon]["narrowed"] = machine.run(
                        "sessions", "ada", "list", "--project", "/srv/none", user=boss
                    )
            process.terminate()
            process.wait()
        return answers


def narrowed(value, like):
    """Without the fields that `like` lacks: a release may add some."""
    if isinstance(value, dict) and isinstance(like, dict):
        return {key: narrowed(value[key], like[key]) for key in like if key in value}
    if isinstance(value, list) and isinstance(like, list) and len(value) == len(like):
        return list(map(narrowed, value, like))
    return value


@pytest.mark.parametrize("verb", QUERIES)
def test_a_client_gets_what_one_of_the_daemons_own_version_gets(asked, verb):
    old_old, old_new = asked["old", "old"][verb], asked["old", "new"][verb]
    new_old, new_new = asked["new", "old"][verb], asked["new", "new"][verb]

    for document in (old_old, old_new, new_old, new_new):
        assert document["items"] and not document["errors"]
    assert narrowed(new_old, old_old) == old_old
    assert narrowed(new_new, old_new) == old_new


def test_faults_of_the_work_reach_an_old_client_and_an_old_daemon_does_not_deny_them(asked):
    [row] = asked["old", "new"]["status"]["items"]
    assert (row["health"], row["faults"]) == ("broken", [])
    said = " ".join(it["message"] for it in asked["old", "new"]["doctor"]["items"])
    assert "no credit" in said and "make deploy" in said
    assert asked["new", "old"]["status"]["items"][0]["work_faults"] is None


def test_a_daemon_that_lacks_a_verb_gives_an_error_and_no_all_clear(asked):
    old, new = asked["new", "old"]["secrets"], asked["new", "new"]["secrets"]
    assert old.returncode and [it["code"] for it in old.json()["errors"]] == ["unsupported"]
    assert (new.returncode, new.json()["errors"]) == (0, [])


def test_an_old_daemons_report_does_not_say_that_nothing_was_spent(asked):
    old, new = (asked["new", it]["report"]["items"][0]["work_spend"] for it in ("old", "new"))
    assert old is None and new["total"]["output_tokens"]


def test_a_daemon_that_cannot_narrow_says_so(asked):
    old, new = asked["new", "old"]["narrowed"], asked["new", "new"]["narrowed"]
    assert (old.returncode, old.items) == (1, []) and "upgrade" in old.stderr
    assert (new.returncode, new.items) == (0, []) and "unknown_project" in new.stdout


def test_a_daemon_that_knows_no_approvals_does_not_give_refusals_for_them(asked):
    old, new = asked["new", "old"]["approved"], asked["new", "new"]["approved"]
    assert (old.returncode, old.items) == (1, []) and "upgrade" in old.stderr
    assert new.returncode == 0 and all(it["decision"] == "allowed" for it in new.items)


def test_apply_knows_each_key_and_runtime_that_the_last_release_lacks(bins):
    known = subprocess.check_output([bins["old"] / "python", "-Ic", KNOWN], text=True).split()
    added = {*keys_of(AgentEntry), *RUNTIME_NAMES} - set(known)
    assert added == {*remote._NEW_KEYS, *remote._NEW_RUNTIMES}


@pytest.mark.parametrize("mix", MIXES, ids="-".join)
def test_a_refusal_is_understood(asked, mix):
    done = asked[mix]["refused"]
    assert (done.returncode, [it["code"] for it in done.json()["errors"]]) == (3, ["denied"])


@pytest.mark.parametrize(("near", "far"), MIXES)
def test_a_host_of_the_other_version_is_enrolled_applied_and_read(bins, near, far):
    with closing(Network(bins[near])) as network:
        network.bin = bins[far]
        control, host = network.control, network.add_host("far")
        host.check("install", "-d", "-m", "1730", "-g", "crontab", "/var/spool/cron/crontabs")
        host.write(".claude/CLAUDE.md", "Kept far away.", host.add_user("ada"))
        job = {"name": "triage", "schedule": "@daily", "prompt": "Look."}
        entry = {"runtime": "claude", "host": "far", "crons": [job], "review_every": 3}
        control.write_entry("ada", labels={"team": "billing"}, **entry)

        def succeeds(*words):
            done = control.sudo(*words)
            assert done.returncode == 0, (words, done.stdout, done.stderr)
            return done

        succeeds("hosts", "enrol", "far", "--fingerprint", host.fingerprint)
        assert {it["host"] for it in succeeds("apply", "ada").json()["changes"]} >= {"far"}

        assert "REVIEW_EVERY=3" in host.path("/home/ada/.config/agentctl/env").read_text()
        assert "cron run triage" in host.check("crontab", "-u", "ada", "-l").stdout
        assert succeeds("diff", "ada").json()["changes"] == []
        assert [it["body"] for it in succeeds("mem", "ada").items] == ["Kept far away."]
        if far == "old":
            errors = control.sudo("sessions", "all", "secrets").json()["errors"]
            assert [(it["agent"], it["code"]) for it in errors] == [("ada", "unsupported")]
            assert "upgrade agentctl on host 'far'" in errors[0]["hint"]
            done = control.sudo("usage")
            assert done.returncode and [it["code"] for it in done.json()["errors"]] == [
                "unsupported"
            ]
        checks = {it["check"]: it["result"] for it in control.sudo("doctor", "all").items}
        assert [checks[it] for it in ("host", "drift", "hook")] == ["ok"] * 3
        if near == "new":
            done = control.sudo("pause", "all")
            [error] = done.json()["errors"]
            assert (done.returncode, error["agent"], error["code"]) == (1, "ada", "incompatible")
            for words in (["dream", "run", "ada"], ["curate", "reject", "ada", "c-1", "c-2"]):
                done = control.sudo(*words)
                assert done.returncode == 1 and "upgrade agentctl on far" in done.stderr
            done = control.sudo("curate", "withdraw", "all", "--session", "488eb15a")
            assert (done.returncode, done.json()["errors"][0]["code"]) == (4, "incompatible")
        else:
            host.check("agentctl", "pause", "ada")
            assert [it["health"] for it in succeeds("status", "ada").items] == ["off"]
        # A daemon that keeps its connections meets a relay that answers once, and the reverse.
        control.start_agentd()
        boss = control.add_agent("boss", admin=True)
        for user in (boss, boss, None):
            assert [it["body"] for it in control.run("mem", "ada", user=user).items] == [
                "Kept far away."
            ]
        if near == "new":
            control.write("/opt/ship-it/SKILL.md", skill().files[0].content)
            succeeds("library", "add", "/opt/ship-it", "-l", "team=search")
            succeeds("apply", "ada")
            succeeds("library", "update", "ship-it", "-l", "team=billing")
            for command in ("diff", "apply"):
                done = control.sudo(command, "ada")
                [error] = done.json()["errors"]
                assert (done.returncode, error["code"]) == (1, "incompatible")
                assert "host 'far' did not install" in error["message"]
            done = control.sudo("library", "show", "ship-it", "-l", "team=billing")
            [holder] = done.json()["agents"]
            assert (done.returncode, holder["state"]) == (4, "unknown")
        if far == "old":
            host.add_user("bob")
            control.write_entry("bob", runtime="claude", host="far")
            control.write_entry("lead", runtime="claude", host="far", reads="team=billing")
            succeeds("agents", "set", "ada", "permissions.deny", "Bash(rm *)")
            host.add_user("cy")
            control.write_entry("cy", runtime="copilot", host="far")
            for name, (_, fields) in TOO_NEW.items():
                control.write_entry(name, **{"runtime": "claude", "host": "far"} | fields)
            done = control.sudo("apply", "all")
            assert (done.returncode, sorted(done.json()["agents"])) == (4, ["bob", "boss", "cy"])
            errors = {it["agent"]: it for it in done.json()["errors"]}
            unknown = {name: said for name, (said, _) in TOO_NEW.items()}
            for name, said in (unknown | {"ada": "`permissions`", "lead": "`reads`"}).items():
                error = errors.pop(name)
                assert error["code"] == "incompatible" and f"to know {said}," in error["message"]
                assert error["hint"].startswith("upgrade agentctl on host 'far'")
            assert errors == {}
            [told] = [it for it in done.json()["warnings"] if it["code"] == "read_only_runtime"]
            assert "too old to set up copilot" in told["message"] and "upgrade" in told["hint"]
            succeeds("apply", "served", "--remove")
        if near == "new":
            assert succeeds("hosts", "list", "--timeout", "60").items[0]["version"] == "0.1.0"
            succeeds("agents", "remove", "ada")
            assert control.sudo("diff", "ada").returncode == 5
            succeeds("apply", "ada")
            assert "no crontab" in host.execute("crontab", "-u", "ada", "-l").stderr
        else:
            succeeds("apply", "ada", "--remove")
        assert not host.path("/home/ada/.config/agentctl/env").exists()

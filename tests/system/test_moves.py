"""An agent that is moved or removed leaves nothing running, on three hosts with real crontabs."""

import json
from contextlib import closing
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from tests.support.hosts import Network

JOB = {"name": "triage", "schedule": "@daily", "prompt": "Look."}


@pytest.fixture(scope="module")
def three(installed):
    with closing(Network(installed)) as network:
        far, lab = network.add_host("far"), network.add_host("lab")
        network.enrol(far)
        network.enrol(lab)
        for host in network.hosts:
            host.check("install", "-d", "-m", "1730", "-g", "crontab", "/var/spool/cron/crontabs")
        yield SimpleNamespace(network=network, control=network.control, far=far, lab=lab)


def ok(host, line):
    done = host.sudo(*line.split())
    assert done.returncode == 0, (line, done.stdout, done.stderr)
    return done.json()


def start(three, name, host, *others):
    """An applied agent with a job, whose user is also on the other hosts."""
    for each in (host, *others):
        each.add_user(name)
    three.control.write_entry(name, runtime="claude", host=host.name, crons=[JOB])
    ok(three.control, f"apply {name}")


def running(three, login):
    return [
        host.name
        for host in three.network.hosts
        if (table := host.path(f"/var/spool/cron/crontabs/{login}")).exists()
        and "cron run triage" in table.read_text()
    ]


def has_copy(host, name):
    return (host.config / f"agents/{name}.yaml").exists()


def is_remembered(three):
    return (three.control.config / "leftovers.json").exists()


def test_a_move_cleans_the_old_host_first_and_both_logs_name_the_person(three):
    control, far, lab = three.control, three.far, three.lab
    start(three, "ada", far, lab)
    learned = far.write(".claude/skills/kept/SKILL.md", "Kept.", far.account("ada"))

    ok(control, "pause ada")
    moved = ok(control, "agents set ada host lab")
    assert [it["code"] for it in moved["warnings"]] == ["not_cleaned"] and not has_copy(far, "ada")
    differs = control.sudo("diff", "ada")
    tables = [
        (it["host"], it["action"]) for it in differs.json()["changes"] if it["target"] == "crontab"
    ]
    assert (differs.returncode, tables) == (5, [("far", "delete"), ("lab", "create")])

    warned = {it["code"]: it["message"] for it in ok(control, "apply ada")["warnings"]}
    assert warned["pause_left_behind"].startswith("on host 'far', root's pause")
    assert warned["no_login"].startswith("on host 'lab', ")
    assert running(three, "ada") == ["lab"] and learned.exists() and not is_remembered(three)
    assert not far.path("/home/ada/.config/agentctl/env").exists()
    cleaned, applied = (it.run("audit", "--kind", "change").items[0] for it in (far, lab))
    assert cleaned["at"] < applied["at"]
    assert (applied["peer"], applied["claimed_caller"], applied["agents"]) == (
        "control",
        "op",
        ["ada"],
    )
    assert lab.run("agents", "history", "ada").items[0]["person"] == "op@control"
    lines = control.run("audit", "--caller", "op").items
    assert [it["verb"] for it in lines[:2]] == ["apply", "agents.set"]


def test_a_dead_old_host_is_named_until_an_apply_has_cleaned_it(three):
    control, far = three.control, three.far
    start(three, "bob", far, control)
    far.stop(far.sshd)
    try:
        moved = control.sudo("agents", "unset", "bob", "host")
        assert (moved.returncode, moved.json()["errors"][0]["code"]) == (4, "copy_remains")
        for command in ("apply", "diff"):
            done = control.sudo(command, "bob")
            [error] = done.json()["errors"]
            assert (
                done.returncode == 4 and "may still run as 'bob' on host 'far'" in error["message"]
            )
        assert running(three, "bob") == ["control", "far"]
        for line in ("agents list", "status bob"):
            assert [it["code"] for it in ok(control, line)["warnings"]] == ["not_cleaned"]
        assert "old_place" in [it["check"] for it in control.sudo("doctor", "bob").items]
    finally:
        far.start_sshd()

    ok(control, "apply bob")
    assert running(three, "bob") == ["control"] and not has_copy(far, "bob")
    assert not is_remembered(three)


def test_a_removed_agent_is_cleaned_by_name_and_one_that_was_clean_is_not_remembered(three):
    control, far = three.control, three.far
    start(three, "cy", far)
    assert ok(control, "agents remove cy")["needs_apply"] and running(three, "cy") == ["far"]
    assert control.sudo("diff", "cy").returncode == 5
    ok(control, "apply cy")
    assert running(three, "cy") == [] and control.sudo("apply", "cy").returncode == 2

    ok(control, "agents rollback cy")
    assert not ok(control, "agents remove cy")["needs_apply"] and not is_remembered(three)


def test_a_home_that_an_agent_has_again_is_not_cleaned(three):
    control, far = three.control, three.far
    start(three, "dee", far)
    ok(control, "agents set dee host lab")
    ok(control, "agents rollback dee")
    assert [it["target"] for it in ok(control, "apply dee")["changes"]] == [
        "/etc/agentctl/agents/dee.yaml"
    ]

    # By hand, so the host still has the copy under the old name.
    (control.config / "agents/dee.yaml").unlink()
    control.write_entry("eve", runtime="claude", host="far", user="dee", crons=[JOB])
    changes = ok(control, "apply eve")["changes"]
    assert {it["target"].rpartition("/")[0] for it in changes} == {"/etc/agentctl/agents"}
    assert running(three, "dee") == ["far"] and not has_copy(far, "dee")
    assert not is_remembered(three)


def test_a_manifest_that_changes_the_user_cleans_the_old_home_and_keeps_the_copy(three):
    control, lab = three.control, three.lab
    start(three, "fay", lab)
    lab.add_user("fay2")
    entry = {"runtime": "claude", "host": "lab", "user": "fay2", "crons": [JOB]}
    control.write("/opt/fleet.yaml", json.dumps({"agents": {"fay": entry}}))

    planned = ok(control, "apply -f /opt/fleet.yaml --dry-run")["changes"]
    assert running(three, "fay") == ["lab"] and not is_remembered(three)
    assert ok(control, "apply -f /opt/fleet.yaml")["changes"] == planned
    assert (running(three, "fay"), running(three, "fay2")) == ([], ["lab"])
    assert [it["action"] for it in lab.run("agents", "history", "fay").items] == [
        "update",
        "create",
    ]


def test_a_broken_entry_that_a_manifest_replaces_is_cleaned_where_it_seems_to_be(three):
    control, far = three.control, three.far
    start(three, "joe", far, three.lab)
    control.write("/etc/agentctl/agents/joe.yaml", "runtime: [claude\nhost: far\n")
    entry = {"runtime": "claude", "host": "lab", "crons": [JOB]}
    control.write("/opt/fleet.yaml", json.dumps({"agents": {"joe": entry}}))
    ok(control, "apply -f /opt/fleet.yaml")
    assert running(three, "joe") == ["lab"] and not has_copy(far, "joe")


def test_a_hint_that_needs_a_shell_names_the_host(three):
    control = three.control
    control.write_entry("gus", runtime="claude", host="lab")
    assert "`sudo useradd -m` on host 'lab'" in control.sudo("apply", "gus").stderr
    assert "`sudo useradd -m` on host 'lab'" in control.sudo("mem", "gus").stderr
    three.lab.add_user("gus")
    ok(control, "agents set gus workspace /srv/none")
    ok(control, "apply gus")
    fixes = [it["fix"] for it in control.sudo("doctor", "gus").items if it["fix"]]
    assert any("`sudo systemctl enable --now cron` on host 'lab'" in fix for fix in fixes), fixes


def test_an_operator_sees_versions_and_gives_up_on_a_host_that_is_gone(three):
    control, gone = three.control, three.network.add_host("gone", agentd=False)
    three.network.enrol(gone)
    for name in ("hal", "ivy"):
        control.write_entry(name, runtime="claude", host="gone")
    gone.stop(gone.sshd)
    control.start_agentd()

    def listed(*options):
        done = control.run("hosts", "list", "--timeout", "60", *options, user=control.operator)
        causes = [it["version_error"]["code"] for it in done.items if it["version_error"]]
        return done.returncode, [it["version"] for it in done.items], causes

    assert listed() == (0, [None] * 3, ["denied"] * 3)
    control.check("groupadd", "-U", "op", "agentctl")
    assert listed() == (0, [version("agentctl"), None, version("agentctl")], ["unreachable"])
    assert listed("--offline") == (0, [None] * 3, [])

    assert [control.sudo("agents", "remove", name).returncode for name in ("hal", "ivy")] == [4, 4]
    assert "may still run as 'hal'" in control.sudo("hosts", "remove", "gone").stderr
    assert [it["agent"] for it in ok(control, "apply hal --abandon")["warnings"]] == ["hal"]
    assert "ivy: gave up" in ok(control, "hosts remove gone --no-revoke")["changes"][0]
    assert not is_remembered(three)
    [last, *_] = control.run("agents", "history", "gone", user=control.operator).items
    assert (last["command"], last["person"], last["action"]) == ("hosts remove", "op", "delete")


def test_removing_a_host_first_cleans_up_after_its_last_agent(three):
    control, spare = three.control, three.network.add_host("spare", agentd=False)
    three.network.enrol(spare)
    spare.check("install", "-d", "-m", "1730", "-g", "crontab", "/var/spool/cron/crontabs")
    start(three, "kit", spare)
    ok(control, "agents remove kit")
    assert running(three, "kit") == ["spare"]
    ok(control, "hosts remove spare")
    assert running(three, "kit") == [] and not is_remembered(three)

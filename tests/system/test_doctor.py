"""`doctor`, `status` and `report` with real users, cron, agentd and hosts."""

import json
from pathlib import Path

import pytest

from agentctl.store.environment import env_path
from agentctl.store.heartbeats import scheduler_heartbeat
from tests.support.cron import Cron
from tests.support.history import backdate
from tests.support.system import wait_for

LOGIN = '{"env": {"ANTHROPIC_API_KEY": "made-up"}}'


def found(done, check, agent=None):
    return [row for row in done.items if row["check"] == check and agent in (None, row["agent"])]


@pytest.fixture
def cron(machine):
    return Cron(machine)


@pytest.fixture
def ada(machine, cron):
    account = machine.add_agent("ada", runtime_command="/bin/true")
    machine.write(account, ".claude/settings.json", LOGIN)
    cron.run("apply", "ada")
    return account


def test_the_scheduler_from_a_stopped_daemon_to_a_lost_line(machine, cron, ada):
    def scheduler(user):
        [row] = found(cron.run("doctor", "ada", user=user), "scheduler")
        return row["result"], row["message"]

    assert scheduler(ada) == scheduler(None) == ("fail", "cron's daemon is not running")
    cron.start()
    wait_for(lambda: scheduler(ada)[0] == "ok", "cron")
    assert cron.run("doctor", "self", user=ada).returncode == 0

    home = Path(ada.pw_dir)
    cron.run("dream", "run", "self", "--if-due", user=ada)
    backdate(env_path(home), 0.1)
    assert scheduler(None)[0] == "ok"
    backdate(scheduler_heartbeat(home), 0.1)
    assert scheduler(ada)[0] == "warn"
    cron.install(ada, b"\n")
    assert scheduler(ada) == ("fail", "the crontab differs from its entry")
    assert scheduler(None) == ("fail", "cron has not started its hourly line for 2h")


def test_a_journal_that_root_took_over_and_a_full_disk(machine, cron, ada):
    state = f"{ada.pw_dir}/.local/state/agentctl"
    machine.start([*cron.enter(), "mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", state]).wait()
    owner, disk = found(cron.run("doctor", "ada"), "journal")
    assert (owner["result"], "`sudo chown -hR" in owner["fix"]) == ("fail", True)
    assert (disk["result"], "only 1 MiB free" in disk["message"]) == ("fail", True)


def test_root_may_call_an_agents_model_and_an_admin_agent_may_not(machine, cron, ada):
    boss = machine.add_agent("boss", admin=True)
    cron.run("agents", "set", "ada", "model_command", "/bin/echo hello")
    cron.run("apply", "ada")
    machine.start_agentd()
    for user, results in ((boss, ["skip", "warn"]), (None, ["ok", "ok"])):
        done = machine.run("doctor", "ada", "--call-model", user=user)
        assert [row["result"] for row in found(done, "model")] == results


def test_all_three_are_authorised_and_audited_and_a_dead_proxy_is_a_failure(machine, fleet):
    page = Path(fleet.boss.pw_dir, "page.html")
    for verb, *options in (["status"], ["report", "--file", page], ["doctor"]):
        assert machine.run(verb, "bob", *options, user=fleet.ada).returncode == 3
        done = machine.run(verb, *options, user=fleet.boss)
        assert done.json()["agents"] == {"asked": 3, "answered": 3}
        logged = [it for it in fleet.audit() if it["verb"] == verb and "bob" in it["agents"]]
        assert {(it["caller"], it["decision"]) for it in logged} == {
            ("ada", "denied"),
            ("boss", "allowed"),
        }
    assert found(done, "proxy")[0]["result"] == "ok"
    text = machine.run("doctor", "-o", "table", user=fleet.boss).stdout
    assert "ada, bob, boss: under cron, claude would find no login" in text
    assert "`sudo agentctl agents set ada env_file PATH`; likewise" in text
    fleet.daemon.kill()
    fleet.daemon.wait()
    for user in (fleet.boss, None):
        [row] = found(machine.run("doctor", user=user), "proxy")
        assert (row["result"], "`sudo systemctl restart" in row["fix"]) == ("fail", True)


def test_a_dead_host_and_a_copy_that_is_out_of_date(network):
    control, far, dead = network.control, network.add_host("far"), network.add_host("dead")
    ada, _ = far.add_agent("ada"), dead.add_agent("bob")
    for host in (far, dead):
        network.enrol(host)
    far.run("apply", "ada")
    dead.stop(dead.sshd)

    done = control.run("doctor")
    assert (done.returncode, [it["agent"] for it in done.json()["errors"]]) == (4, ["bob"])
    assert [row["result"] for row in found(done, "host")] == ["fail", "ok"]
    assert found(done, "drift", "ada")[0]["result"] == "ok"
    control.run("agents", "set", "ada", "adopt", "review")
    [drift] = found(control.run("doctor", "ada"), "drift")
    assert (drift["result"], drift["fix"]) == ("fail", "run `sudo agentctl apply ada`")

    assert 'agentctl_up{agent="bob",host="dead"} 0' in control.run("status", "--prometheus").stdout
    assert "bob: cannot reach host 'dead'" in control.run("status", "-o", "table").stdout
    assert json.loads(control.run("status").stdout)["errors"][0]["code"] == "unreachable"
    assert control.run("report", "--file", "/root/page.html").returncode == 4
    assert "1 of 2 agents needs you" in control.path("/root/page.html").read_text()

    job = {"name": "triage", "schedule": "@yearly", "prompt": "Look."}
    far.write_entry("ada", runtime="claude", runtime_command="/bin/false", crons=[job])
    far.run("apply", "ada")
    far.run("cron", "run", "triage", user=ada)
    assert [(it["agent"], it["exit"]) for it in control.run("jobs").items] == [("ada", 1)]
    [fault] = control.run("status", "ada").items[0]["work_faults"]
    assert "`sudo -iu ada agentctl cron run triage` on host 'far'" in fault["fix"]

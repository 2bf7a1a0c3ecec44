"""The brake, with real users and a real sshd."""

import json
import os
from pathlib import Path

from tests.support.dreaming import give_lesson


def states(done):
    return {it["agent"]: it["paused"] for it in done.items}


def test_an_agent_cannot_undo_or_slip_out_of_roots_pause(machine):
    ada = machine.add_agent("ada", labels={"team": "billing"})
    bob = machine.add_agent("bob")
    give_lesson(machine, ada)
    called = Path(ada.pw_dir, "called")
    model = {"AGENTCTL_MODEL_COMMAND": f"touch {called}"}

    assert machine.run("pause", "ada", user=bob).returncode == 3
    done = machine.run("pause", "all", "-l", "team=billing", umask=0o077)
    assert (done.returncode, states(done)) == (0, {"ada": True})

    assert [machine.run("unpause", it, user=ada).returncode for it in ("self", "ada")] == [3, 3]
    done = machine.run(
        "dream", "run", "self", user=ada, env=model | {"AGENTCTL_CONFIG_DIR": "/none"}
    )
    assert "paused by root" in done.stderr and not called.exists()
    assert {os.lstat(it).st_uid for it in Path(ada.pw_dir).rglob("*")} == {ada.pw_uid}

    done = machine.run("pause", user=machine.add_user("kim"))
    assert [it["code"] for it in done.json()["warnings"]] == ["fleet_not_paused"]
    done = machine.run("pause", "self", user=bob)
    assert (states(done), done.json()["warnings"]) == ({"self": True}, [])
    assert states(machine.run("unpause", "all")) == {"ada": False, "bob": True}
    assert states(machine.run("unpause", "bob")) == {"bob": False}
    machine.run("dream", "run", "self", user=ada, env=model)
    assert called.exists()


def test_pause_all_reaches_every_host_and_names_those_it_missed(network):
    control, far = network.control, network.add_host("far")
    network.enrol(far)
    ada = far.add_agent("ada")
    control.add_agent("bob")
    control.start_agentd()
    far.stop(far.sshd)

    done = control.sudo("pause", "all", "--reason", reason := "it's `bad`; $(id)")
    [error] = done.json()["errors"]
    assert (done.returncode, states(done), error["agent"]) == (4, {"bob": True}, "ada")
    assert "far" in error["message"]

    far.start_sshd()
    done = control.sudo("pause", "all", "--reason", reason)
    assert (done.returncode, states(done)) == (0, {"ada": True, "bob": True})
    shown = [(it["paused"]["by"], it["paused"]["reason"]) for it in control.sudo("status").items]
    assert shown == [("op", reason)] * 2

    # Neither the entry, nor the home, nor a variable holds it.
    far.check("agentctl", "agents", "remove", "ada")
    far.check("rm", "-r", "/home/ada/.local", user=ada)
    elsewhere = {"AGENTCTL_CONFIG_DIR": "/none", "USER": "bob", "LOGNAME": "bob"}
    assert far.run("unpause", "self", user=ada, env=elsewhere).returncode == 3
    assert "paused by op" in far.run("dream", "run", "self", user=ada, env=elsewhere).stderr

    far.write("/etc/agentctl/pauses/ada.json", json.dumps([]))
    assert far.run("unpause", "self", user=ada).returncode == 3
    assert states(control.sudo("unpause", "ada")) == {"ada": False}
    assert far.run("dream", "run", "self", user=ada).returncode == 0

"""Queries that cross hosts, through real sshd processes."""

import json
import shutil
import time

import pytest

from tests.support.sandbox import SAMPLE
from tests.support.transcripts import PROJECT, SESSION, line, user

TRANSPORTS = ("paramiko", "openssh")


def say(host, account, *texts):
    lines = b"".join(line(user(text)) for text in texts)
    host.write(f"{PROJECT}/{SESSION}.jsonl", lines, account)


def with_agent(network, name, agent, **fields):
    host = network.add_host(name)
    say(host, host.add_agent(agent), f"pear of {agent}")
    network.enrol(host, **fields)
    return host


def grep(network, agent, *options, **how):
    return network.control.run("sessions", agent, "grep", "pear", *options, **how)


def texts(done):
    return [item["text"] for item in done.items]


def codes(done):
    return {error["agent"]: error["code"] for error in done.json()["errors"]}


def audit(host):
    return host.run("audit").items


def test_every_verb_gives_the_same_items_on_self_a_neighbour_and_another_host(network):
    far, control = network.add_host("far"), network.control
    sam = far.add_agent("sam", workspace="~/code/billing_api.v2")
    neighbour, boss = far.add_agent("next", admin=True), control.add_agent("boss", admin=True)
    shutil.copytree(SAMPLE, far.path(sam.pw_dir), dirs_exist_ok=True, copy_function=shutil.copyfile)
    far.check("chown", "-R", "sam:", sam.pw_dir)
    network.enrol(far)
    control.start_agentd()
    verbs = [
        *("sessions {} grep -i migration -C 1", "sessions {} perms", "sessions {} show 72b7"),
        *("mem {}", "skills {} --usage", "candidates {}", "ws changes {}", "ws search {} currency"),
    ]

    for verb in verbs:
        own = far.run(*verb.format("self").split(), user=sam).json()
        assert {item["agent"] for item in own["items"]} == {"sam"}, verb
        assert far.run(*verb.format("sam").split(), user=neighbour).json() == own, verb
        assert control.run(*verb.format("sam").split(), user=boss).json() == own, verb

    latest = audit(far)[0]
    assert (latest["peer"], latest["claimed_caller"]) == ("control", "boss")


def test_hosts_are_merged_newest_first_under_one_limit(network):
    hosts = [network.control, network.add_host("one"), network.add_host("two")]
    for host, transport in zip(hosts[1:], TRANSPORTS, strict=True):
        network.enrol(host, transport=transport)
    records = [line(user(f"pear {number}")) for number in range(9)]
    for index, host in enumerate(hosts):
        account = host.add_agent(f"agent{index}")
        host.write(f"{PROJECT}/{SESSION}.jsonl", b"".join(records[index::3]), account)

    whole, cut = grep(network, "all"), grep(network, "all", "--limit", "4")

    assert (whole.returncode, texts(whole)) == (0, [f"pear {n}" for n in reversed(range(9))])
    assert (cut.items, cut.json()["truncated"]) == (whole.items[:4], True)
    assert cut.json()["agents"] == {"asked": 3, "answered": 3}


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_dead_slow_and_older_hosts_are_named_in_time_and_the_rest_answer(network, transport):
    states = ("well", "down", "unplugged", "mute", "stuck", "older")
    hosts = {name: with_agent(network, name, f"on-{name}", transport=transport) for name in states}
    hosts["down"].stop(hosts["down"].sshd)
    hosts["unplugged"].check("ip", "link", "set", "eth0", "down")
    hosts["mute"].pause(hosts["mute"].sshd)
    hosts["stuck"].pause(hosts["stuck"].agentd)
    forget_option(hosts["older"], "fixed_strings")

    started = time.monotonic()
    done = grep(network, "all", "-F", "--timeout", "5")

    # Only tells --timeout from the default, 60. The codes show that no host held up another.
    assert time.monotonic() - started < 45
    assert (done.returncode, texts(done)) == (4, ["pear of on-well"])
    assert codes(done) == {
        "on-down": "unreachable",
        "on-unplugged": "unreachable",
        "on-mute": "timeout",
        "on-stuck": "timeout",
        "on-older": "unsupported",
    }
    for error in done.json()["errors"]:
        assert f"host {error['agent'].removeprefix('on-')!r}" in error["message"]
    assert texts(grep(network, "on-older")) == ["pear of on-older"]


def forget_option(host, option):
    """Restart a host's agentd as a version from before this option of `sessions grep`."""
    (source,) = host.network.bin.parent.glob("lib/*/site-packages/agentctl/verbs/queries.py")
    text = source.read_text()
    older = text.replace(f"    {option}: bool = False\n", f"    {option} = False\n", 1)
    assert older != text
    host.write("/opt/queries.py", older)
    host.check("mount", "-n", "--bind", "/opt/queries.py", source)
    host.stop(host.agentd)
    host.start_agentd()


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_an_unknown_or_changed_host_key_is_refused_before_any_login(network, transport):
    far, control = with_agent(network, "far", "ada", transport=transport), network.control
    # Neither root's own known_hosts nor the machine's may stand in for the pin.
    far.new_host_key()
    far.start_sshd()
    for path in ("/root/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts"):
        control.write(path, f"far,{far.address} {far.host_key}\n")

    changed = grep(network, "ada")
    control.write("/etc/agentctl/ssh/known_hosts", "")
    unknown = grep(network, "ada")

    assert (changed.returncode, codes(changed)) == (1, {"ada": "host_key_changed"})
    assert "agentctl hosts enrol far --fingerprint" in changed.stderr
    assert (unknown.returncode, codes(unknown)) == (1, {"ada": "unknown_host_key"})
    assert "agentctl hosts enrol far" in unknown.stderr
    assert "Accepted" not in far.path("/var/log/sshd.log").read_text()


def test_a_host_never_passes_a_query_on_and_a_plain_agent_cannot_start_one(network):
    near, beyond = with_agent(network, "near", "ada"), with_agent(network, "beyond", "bob")
    control = network.control
    # The control host believes that bob is on `near`, which could reach his real host.
    control.write_entry("bob", runtime="claude", host="near")
    near.write_entry("bob", runtime="claude", host="beyond")
    shutil.copytree(control.config / "ssh", near.config / "ssh")
    shutil.copytree(control.config / "hosts", near.config / "hosts")
    plain = control.add_agent("plain")
    control.start_agentd()

    assert codes(grep(network, "bob")) == {"bob": "unknown_agent"}
    assert grep(network, "ada", user=plain).returncode == 3
    assert audit(beyond) == []
    assert [entry["agents"] for entry in audit(near)] == [["bob"]]
    assert texts(near.run("sessions", "bob", "grep", "pear")) == ["pear of bob"]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_the_operator_runs_agentctl_as_root_there_and_arguments_stay_text(network, transport):
    far, control = network.add_host("far", agentd=False), network.control
    network.enrol(far, transport=transport, command="/opt/show it")
    far.write("/opt/show it", '#!/bin/sh\nid -un; printf "%s\\n" "$@"; cat; exit 7\n', mode=0o755)
    arguments = ["two words", "$HOME; 'x' *"]
    script = f"""
import json, sys, time
from agentctl.fleet.ssh import run_as_operator
from agentctl.store.ledger.roster import Roster
roster = Roster()
done = run_as_operator(
    roster.host("far"), {arguments}, b"x" * 3_000_000, time.monotonic() + 30, roster.folder
)
print(json.dumps([done.status, done.stdout.decode()]))
"""

    done = control.check("sudo", network.bin / "python", "-c", script, user=control.operator)

    assert json.loads(done.stdout) == [7, "\n".join(["root", *arguments, "x" * 3_000_000])]

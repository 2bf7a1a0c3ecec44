"""The connections that agentd keeps to other hosts. Logins are counted in each sshd's log."""

import itertools
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.support.hosts import Network, child_of
from tests.support.system import wait_for

AUTHORIZED_KEYS = "/etc/agentctl/relay/.ssh/authorized_keys"
_numbers = itertools.count()


@pytest.fixture(scope="module")
def control(installed):
    with closing(Network(installed)) as network:
        network.control.boss = network.control.add_agent("boss", admin=True)
        network.control.start_agentd()
        yield network.control


@pytest.fixture(params=["paramiko", "openssh"])
def far(control, request):
    return new_host(control, request.param)


def new_host(control, transport):
    """With an agent of its own name, asked twice: the second login is the one that is kept."""
    host = control.network.add_host(f"far{next(_numbers)}")
    add_agent(host, host.name)
    control.network.enrol(host, transport=transport)
    assert [memory(host), memory(host)] == [f"of {host.name}"] * 2
    return host


def add_agent(host, name):
    host.write(".claude/CLAUDE.md", f"of {name}", host.add_agent(name))


def memory(host, *options, agent=None, as_root=False):
    """What the control host reads there, or why it cannot."""
    control = host.network.control
    user = None if as_root else control.boss
    document = control.run("mem", agent or host.name, *options, user=user).json()
    return document["errors"][0]["code"] if document["errors"] else document["items"][0]["body"]


def logins(host):
    return host.path("/var/log/sshd.log").read_text().count("Accepted publickey for agentctl-relay")


def relays(host):
    return host.execute("pgrep", "-u", "agentctl-relay", "-f", "bin/python.* relay").stdout.split()


def held_by(daemon):
    folder = Path(f"/proc/{child_of(daemon)}")
    tasks = list((folder / "task").iterdir())
    try:
        children = [pid for task in tasks for pid in (task / "children").read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return None
    return len(tasks), len(list((folder / "fd").iterdir())), len(children)


def test_one_login_serves_agentds_callers_and_root_and_each_query_is_logged_once(far, control):
    answers = [memory(far), memory(far, as_root=True), memory(far)]

    assert (answers, logins(far)) == ([f"of {far.name}"] * 3, 2)
    asked = ["boss", "root", "boss", "boss", "boss"]
    assert [it["claimed_caller"] for it in far.run("audit").items] == asked
    assert [it["caller"] for it in control.run("audit", "--agent", far.name).items] == asked


def test_a_key_that_the_host_takes_back_fails_the_very_next_query(far):
    keys = far.path(AUTHORIZED_KEYS).read_text()
    far.path(AUTHORIZED_KEYS).write_text("")
    assert (memory(far), memory(far, as_root=True)) == ("not_enrolled", "not_enrolled")
    assert len(far.run("audit").items) == 2

    far.path(AUTHORIZED_KEYS).write_text(keys)
    assert memory(far) == f"of {far.name}"
    far.check("agentctl", "hosts", "revoke", "control")
    assert memory(far) == "not_enrolled"
    assert (logins(far), relays(far)) == (3, [])


def test_a_new_key_pin_or_address_counts_for_the_very_next_query(far, control):
    entry = json.loads((control.config / f"hosts/{far.name}.yaml").read_text())
    changes = {
        "not_enrolled": lambda: control.check("agentctl", "hosts", "key", "--new"),
        "host_key_changed": lambda: control.write(
            "/etc/agentctl/ssh/known_hosts", f"{far.name} {control.host_key}\n"
        ),
        "unreachable": lambda: control.write(
            f"/etc/agentctl/hosts/{far.name}.yaml", json.dumps(entry | {"address": control.address})
        ),
    }
    shutil.copytree(control.config, saved := control.path(f"/opt/{far.name}"))

    for code, change in changes.items():
        assert memory(far) == f"of {far.name}"
        change()
        try:
            assert memory(far) == code
        finally:
            shutil.copytree(saved, control.config, dirs_exist_ok=True)


def test_a_connection_that_was_lost_is_replaced_and_a_host_that_is_gone_is_named(far):
    # As after a reboot; then as when a firewall forgets a connection, and tells neither end.
    for signal in ("-KILL", "-STOP"):
        assert memory(far) == f"of {far.name}"
        before = logins(far)
        sessions = far.check("pgrep", "-u", "agentctl-relay", "sshd").stdout.split()
        far.check("kill", signal, *sessions)
        assert (memory(far, "--timeout", "20"), logins(far)) == (f"of {far.name}", before + 1)

    far.check("ip", "link", "set", "eth0", "down")
    assert memory(far, "--timeout", "1") in ("timeout", "unreachable")
    far.check("ip", "link", "set", "eth0", "up")
    assert memory(far) == f"of {far.name}"


def test_a_host_that_dies_without_a_word_is_named_before_the_time_runs_out(control):
    hosts = [new_host(control, transport) for transport in ("paramiko", "openssh") * 2]
    idle, busy = hosts[:2], hosts[2:]

    def vanish(host):
        # Nor may a failed look-up of its address say that it is gone.
        mac = host.check("ip", "-br", "link", "show", "eth0").stdout.split()[2]
        control.check("ip", "neigh", "replace", host.address, "lladdr", mac, "dev", "lan")
        host.check("ip", "address", "flush", "dev", "eth0")

    def has_a_query_waiting(host):
        return host.check("cat", "/proc/net/unix").stdout.count("agentd.sock") > 1

    # Each enrolment has changed the pins, and so ended the connections before it.
    assert [memory(host) for host in hosts] == [f"of {host.name}" for host in hosts]
    with ThreadPoolExecutor(len(hosts)) as callers:
        for host in idle:
            vanish(host)
        for host in busy:
            host.pause(host.agentd)
        answers = callers.map(memory, hosts)
        for host in busy:
            wait_for(partial(has_a_query_waiting, host), "the query to arrive")
            vanish(host)
        assert list(answers) == ["unreachable"] * len(hosts)


def test_a_host_that_goes_back_to_a_relay_that_waits_for_the_end_still_answers(control):
    far = new_host(control, "paramiko")
    keys = far.path(AUTHORIZED_KEYS)
    far.write("/opt/relay", 'call=$(tr -d "\\0"); echo "$call" | agentd "$@" | tail -c +2\n')
    keys.write_text(keys.read_text().replace("/usr/local/bin/agentd", "sh /opt/relay"))
    assert memory(far) == f"of {far.name}"

    assert memory(far, "--timeout", "3") == "timeout"
    assert [memory(far), memory(far), relays(far)] == [f"of {far.name}"] * 2 + [[]]


def test_root_logs_in_itself_where_its_ssh_config_does_not_work_for_agentd(control):
    far = new_host(control, "openssh")
    jump = "ssh -oStrictHostKeyChecking=no -i /home/op/.ssh/id_ed25519 -W %h:%p $JUMP"
    config = control.write("/etc/ssh/ssh_config", f"Host {far.address}\nProxyCommand {jump}\n")
    (control.config / "ssh/known_hosts").touch()
    try:
        assert memory(far) == "unreachable"
        done = control.run("mem", far.name, env={"JUMP": f"op@{far.name}"})
        assert [it["body"] for it in done.items] == [f"of {far.name}"]
    finally:
        config.unlink()


def test_a_reply_that_comes_too_late_reaches_no_other_caller(far):
    add_agent(far, other := f"{far.name}b")
    far.pause(far.agentd)
    assert memory(far, "--timeout", "1") == "timeout"
    far.resume(far.agentd)

    assert memory(far, agent=other) == f"of {other}"


def test_callers_wait_for_nobody_and_all_is_given_back_when_the_host_is_removed(far, control):
    names = [f"{far.name}-{number}" for number in range(6)]
    for name in names:
        add_agent(far, name)
    # Any change of the pins ends every connection, which leaves the daemon as it is at rest.
    (control.config / "ssh/known_hosts").touch()
    wait_for(lambda: (held_by(control.agentd) or [0])[0] == 1, "the daemon to rest")
    at_rest = held_by(control.agentd)

    far.pause(far.agentd)
    with ThreadPoolExecutor(len(names)) as callers:
        answers = callers.map(lambda name: memory(far, agent=name), names)
        wait_for(lambda: len(relays(far)) == len(names), "a relay for each caller", 50)
        far.resume(far.agentd)
        assert list(answers) == [f"of {name}" for name in names]
    wait_for(lambda: len(relays(far)) == 4, "the spare connections to close")

    for name in (far.name, *names):
        (control.config / f"agents/{name}.yaml").unlink()
    control.check("agentctl", "hosts", "remove", far.name, "--no-revoke")
    wait_for(lambda: not relays(far), "the connections to close")
    wait_for(lambda: held_by(control.agentd) == at_rest, "the daemon to give all back")


@pytest.mark.parametrize("limit", ["kept.IDLE_SECONDS", "wire.RELAY_SECONDS"])
def test_a_connection_is_closed_when_it_is_idle_or_old(control, limit):
    control.network.enrol(far := control.network.add_host(f"far{next(_numbers)}"))
    script = f"""
import sys, time
from agentctl.fleet import wire
from agentctl.fleet.ssh import kept
from agentctl.store.ledger.roster import Roster
from agentctl.verbs.queries import ListMemory
roster, call = Roster(), wire.call(wire.QUERY_METHOD, query=ListMemory())
connections = kept.Connections()
for _ in range(2):
    connections.relay(roster.host({far.name!r}), call, time.monotonic() + 60, roster.folder)
print(flush=True)
sys.stdin.readline()
{limit} = 0.1
sys.stdin.read()
"""
    with control.start(
        control.network.bin / "python", "-c", script, stdin=PIPE, stdout=PIPE
    ) as holder:
        holder.stdout.readline()
        assert len(relays(far)) == 1
        holder.stdin.write(b"\n")
        holder.stdin.flush()
        wait_for(lambda: not relays(far), "the connection to close")
        assert holder.poll() is None


def test_a_fleet_past_the_cap_still_uses_the_connections_that_are_kept(control):
    hosts = [new_host(control, "paramiko") for _ in range(3)]
    script = f"""
import time
from agentctl.fleet import wire
from agentctl.fleet.ssh import kept
from agentctl.store.ledger.roster import Roster
from agentctl.verbs.queries import ListMemory
roster, call = Roster(), wire.call(wire.QUERY_METHOD, query=ListMemory())
kept.IDLE_IN_ALL, connections = 2, kept.Connections()
for name in {[host.name for host in hosts]} * 4:
    connections.relay(roster.host(name), call, time.monotonic() + 60, roster.folder)
"""
    control.check(control.network.bin / "python", "-c", script)
    assert [logins(host) - 2 for host in hosts] == [2, 2, 4]


def test_only_root_can_borrow_a_connection_and_root_needs_no_daemon(far, control):
    script = f"""
import time
from agentctl.fleet import wire
from agentctl.fleet.ssh.borrowed import _from_agentd
from agentctl.store.ledger.roster import Roster
from agentctl.verbs.queries import ListMemory
roster, call = Roster(), wire.call(wire.QUERY_METHOD, query=ListMemory())
print(_from_agentd(roster.host({far.name!r}), call, 60, roster.folder))
"""
    words = [control.network.bin / "python", "-c", script]
    assert f"of {far.name}" in control.check(*words).stdout
    assert '"unsupported"' in control.check(*words, user=control.boss).stdout
    assert len(far.run("audit").items) == 3

    control.pause(control.agentd)
    try:
        assert (memory(far, "--timeout", "20", as_root=True), logins(far)) == (f"of {far.name}", 3)
    finally:
        control.resume(control.agentd)

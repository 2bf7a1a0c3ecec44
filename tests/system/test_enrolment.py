"""`hosts enrol` and its kin, against real sshd processes."""

import os
import pty
import shutil

import pytest

from tests.support.hosts import fingerprint_of, make_key
from tests.support.system import wait_for

TRANSPORTS = ("paramiko", "openssh")
AUTHORIZED_KEYS = "/etc/agentctl/relay/.ssh/authorized_keys"


def with_agent(network, name="far", **options):
    host = network.add_host(name, **options)
    host.write(".claude/CLAUDE.md", f"kept on {name}", host.add_agent("ada"))
    return host


def enrol(host, *options, **how):
    return host.network.control.sudo("hosts", "enrol", host.name, *options, **how)


def enrolled(host, *options):
    done = enrol(host, "--fingerprint", host.fingerprint, *options)
    assert done.returncode == 0, done.stderr
    return done.json()


def memory(network):
    """What the control host can read of ada, or why it cannot."""
    document = network.control.run("mem", "ada").json()
    return document["errors"][0]["code"] if document["errors"] else document["items"][0]["body"]


def knows(control, text):
    control.write(".ssh/known_hosts", text, control.operator)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_one_command_enrols_a_host_and_a_second_run_changes_nothing(network, transport):
    far, control = with_agent(network), network.control
    far.write("/etc/ssh/sshd_config", "Port 2222\nHostKey /etc/ssh/ssh_host_ed25519_key\n")
    far.write("/etc/sudoers", "Defaults umask=0077\nop ALL=(ALL) NOPASSWD: ALL\n", mode=0o440)
    far.start_sshd()

    first = enrolled(far, "--address", far.address, "--port", "2222", "--transport", transport)

    assert first["changed"] and memory(network) == "kept on far"
    assert enrol(far).json() == {"schema": 1, "host": "far", "changed": False, "changes": []}
    (listed,) = control.run("hosts", "list", user=control.operator).items
    assert (listed["port"], listed["agents"], listed["fingerprint"]) == (2222, 1, far.fingerprint)
    assert [(e["name"], e["role"]) for e in far.run("hosts", "list").items] == [("control", "peer")]
    assert control.execute("cat", "/etc/agentctl/ssh/relay_key", user=control.operator).returncode

    far.path(AUTHORIZED_KEYS).chmod(0o666)
    assert memory(network) == "not_enrolled"
    assert enrol(far).json()["changed"] and memory(network) == "kept on far"


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_host_key_is_pinned_only_when_something_vouches_for_it(network, transport):
    far, control = with_agent(network), network.control
    ecdsa = far.new_host_key("ecdsa").with_suffix(".pub")
    far.write("/etc/ssh/sshd_config", "PasswordAuthentication no\n")
    far.start_sshd()
    option = ("--transport", transport)

    knows(control, f"far {control.host_key}\n")
    unvouched = enrol(far, *option)
    knows(control, f"far {far.host_key}\n@revoked * {far.host_key}\n")
    revoked = enrol(far, *option)
    mistaken = enrol(far, *option, "--fingerprint", control.fingerprint)

    assert (unvouched.returncode, revoked.returncode, mistaken.returncode) == (1, 1, 1)
    assert far.fingerprint in unvouched.stderr and "--fingerprint" in unvouched.stderr
    assert "has no key with the fingerprint" in mistaken.stderr
    assert control.run("hosts", "list").items == []
    assert "Accepted" not in far.path("/var/log/sshd.log").read_text()

    knows(control, f"@cert-authority *.example {control.host_key}\nfar {ecdsa.read_text()}")
    control.check("ssh-keygen", "-H", user=control.operator)
    assert enrol(far, *option).returncode == 0
    assert control.run("hosts", "list").items[0]["fingerprint"] == fingerprint_of(ecdsa)

    far.new_host_key("ecdsa")
    far.start_sshd()
    knows(control, f"far {ecdsa.read_text()}")
    assert "has changed" in enrol(far).stderr
    assert enrol(far, "--fingerprint", fingerprint_of(ecdsa)).returncode == 0
    assert memory(network) == "kept on far"


def test_a_person_can_confirm_the_key_on_a_terminal(network):
    far, control = with_agent(network), network.control

    def answer(word):
        ours, theirs = pty.openpty()
        process = control.start(
            *("sudo", "agentctl", "hosts", "enrol", "far"),
            user=control.operator,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        shown = b""
        while b"(yes/no)" not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, word)
        process.wait(60)
        os.close(ours)
        assert far.fingerprint in shown.decode()
        return process.returncode

    assert (answer(b"\n"), memory(network)) == (1, "unknown_host")
    assert (answer(b"yes\n"), memory(network)) == (0, "kept on far")


def test_each_obstacle_is_named_with_its_remedy(network):
    far, control = with_agent(network, agentd=False), network.control
    far.write(".ssh/authorized_keys", network.operator_key, far.add_user("guest"))
    first = ("--fingerprint", far.fingerprint)

    for options, cause in (
        ((*first, "--port", "1"), "Connection refused"),
        ((*first, "--address", "op@far"), "the address alone"),
        ((*first, "--address", "far:22"), "the address alone"),
        (("--port", "0"), "port: it must be greater"),
        (("--fingerprint", "MD5:aa"), "not SHA256"),
        (("--as", "far"), "is the name of this host"),
        ((*first, "--command", "/opt/nothing"), "--command PATH"),
        (("--command", "agentctl", "--ssh-user", "nobody"), "--preserve-env=SSH_AUTH_SOCK"),
        (("--command", "agentctl", "--ssh-user", "guest"), "'guest' cannot use sudo"),
        (("--command", "agentctl"), "on host 'far', cannot reach agentd"),
        (("--command", "agentctl"), "there, run `sudo systemctl start agentd.socket`"),
    ):
        done = enrol(far, *options)
        assert done.returncode in (1, 2) and cause in done.stderr, (options, done.stderr)
    far.start_agentd()
    twice = control.sudo("hosts", "enrol", "again", "--address", "far", *first)

    assert "named 'far' already" in twice.stderr
    assert control.run("hosts", "enrol", "far", user=control.operator).returncode == 3
    assert enrol(far, "--command", "agentctl").returncode == 0


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_the_operators_agent_can_log_in_as_root_where_there_is_no_sudo(network, transport):
    far, control = with_agent(network), network.control
    far.write("/root/.ssh/authorized_keys", network.operator_key)
    far.path("/etc/sudoers").unlink()
    op, env = control.operator, {"SSH_AUTH_SOCK": "/home/op/agent"}
    control.start("ssh-agent", "-D", "-a", env["SSH_AUTH_SOCK"], user=op)
    wait_for(control.path(env["SSH_AUTH_SOCK"]).exists, "ssh-agent")
    control.check("ssh-add", user=op, env=env)
    control.check("ssh-keygen", "-p", "-N", "locked", "-f", "/home/op/.ssh/id_ed25519", user=op)
    options = ("--ssh-user", "root", "--transport", transport, "--fingerprint", far.fingerprint)

    assert "took none of op's keys" in enrol(far, *options).stderr
    sudo = ("sudo", "--preserve-env=SSH_AUTH_SOCK", "agentctl")
    control.check(*sudo, "hosts", "enrol", "far", user=op, env=env)
    assert memory(network) == "kept on far"


def test_a_host_can_be_accepted_by_hand_and_the_key_renewed_and_revoked(network):
    far, control = with_agent(network), network.control
    key = control.sudo("hosts", "key").json()
    accept = ("hosts", "accept", key["name"], "--name", "far", "--key")

    assert far.run(*accept, f"{key['key']}\n{key['key']}").returncode == 2
    assert [far.run(*accept, key["key"]).json()["changed"] for _ in range(2)] == [True, False]
    enrolled(far, "--ssh-user", "nobody")
    assert memory(network) == "kept on far"

    renewed = control.sudo("hosts", "key", "--new").json()
    assert memory(network) == "not_enrolled"
    enrolled(far, "--ssh-user", "op")
    (line,) = far.path(AUTHORIZED_KEYS).read_text().splitlines()
    assert line.endswith(renewed["key"]) and memory(network) == "kept on far"

    assert far.run("hosts", "revoke", "control").json()["changed"]
    assert memory(network) == "not_enrolled"
    # Even a key that is put back grants nothing, while its host is no peer.
    far.write(AUTHORIZED_KEYS, line)
    assert memory(network) == "denied"


def test_removing_a_host_revokes_the_key_there(network):
    far, control = with_agent(network), network.control
    enrolled(far)

    assert "still has agents: ada" in control.sudo("hosts", "remove", "far").stderr
    (control.config / "agents/ada.yaml").unlink()
    far.stop(far.sshd)
    assert "--no-revoke" in control.sudo("hosts", "remove", "far").stderr
    far.start_sshd()
    assert control.sudo("hosts", "remove", "far").returncode == 0

    assert far.path(AUTHORIZED_KEYS).read_text() == ""
    assert far.run("hosts", "list").items == control.run("hosts", "list").items == []
    assert (control.config / "ssh/known_hosts").read_text() == ""


def test_the_relay_key_can_do_nothing_but_relay_a_query(network):
    far, control = with_agent(network), network.control
    enrolled(far)
    ssh = (
        *("ssh", "-i", "/etc/agentctl/ssh/relay_key", "-l", "agentctl-relay", "-oBatchMode=yes"),
        *("-oUserKnownHostsFile=/etc/agentctl/ssh/known_hosts", "-oExitOnForwardFailure=yes"),
    )
    write = '{"method": "io.agentctl.Apply", "parameters": {}}\0'

    assert "can only relay a query" in control.execute(*ssh, "far", "id").stdout
    assert "can only relay a query" in control.execute(*ssh, "-s", "far", "sftp").stdout
    assert '"unsupported"' in control.execute(*ssh, "far", input=write).stdout
    assert "PTY allocation request failed" in control.execute(*ssh, "-tt", "far").stderr
    assert "prohibited" in control.execute(*ssh, "-W", f"{far.address}:22", "far").stderr
    assert "forwarding failed" in control.execute(*ssh, "-NR", "2200:control:22", "far").stderr
    relay = far.account("agentctl-relay")
    assert far.execute("find", relay.pw_dir, "-writable", user=relay).stdout == ""
    assert far.run("mem", "ada", user=relay).returncode == 3


def test_openssh_reaches_a_host_through_a_jump_host(network):
    control, gate = network.control, network.add_host("gate", agentd=False)
    inner = with_agent(network, "inner", behind=gate)
    control.write("/etc/ssh/ssh_config", "Host inner\n  ProxyJump op@gate\n")
    control.write("/etc/ssh/ssh_known_hosts", f"gate {gate.host_key}\n")
    # Reads pass the jump host as root, and enrolment as the operator.
    key = make_key(control.path("/root/key"))
    control.write("/root/.ssh/config", "Host gate\n  IdentityFile /root/key\n")
    both = network.operator_key + key.with_suffix(".pub").read_text()
    gate.write(".ssh/authorized_keys", both, gate.operator)

    assert "cannot reach" in enrol(inner, "--fingerprint", inner.fingerprint).stderr
    enrolled(inner, "--transport", "openssh")
    assert memory(network) == "kept on inner"

    gate.write(".ssh/authorized_keys", "", gate.operator)
    (error,) = control.run("mem", "ada").json()["errors"]
    assert error["code"] == "unreachable" and "op@gate: Permission denied" in error["message"]


def test_openssh_trusts_a_certificate_authority_while_host_keys_rotate(network):
    far, control = with_agent(network), network.control
    authority = make_key(far.path("/root/authority")).with_suffix(".pub").read_text()

    def rotate():
        far.new_host_key()
        key = "/etc/ssh/ssh_host_ed25519_key"
        far.check("ssh-keygen", "-s", "/root/authority", "-I", "far", "-h", "-n", "far", key)
        far.write("/etc/ssh/sshd_config", f"HostKey {key}\nHostCertificate {key}-cert.pub\n")
        far.start_sshd()

    rotate()
    knows(control, f"@cert-authority * {authority}")
    assert enrol(far, "--transport", "openssh").returncode == 0
    shutil.copy(control.path("/home/op/.ssh/known_hosts"), control.config / "ssh")
    rotate()

    assert enrol(far).json()["changed"] is False
    assert memory(network) == "kept on far"

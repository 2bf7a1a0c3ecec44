"""The playbook, run by an operator on hosts that each have systemd, sshd and apt."""

import re
import subprocess
from types import SimpleNamespace

import pytest

from tests.packaging.debian_host import ENV
from tests.support.sandbox import REPO
from tests.support.system import SYSTEM_PATH, require_root_and, wait_for

PLAYBOOK = REPO / "packaging/ansible/site.yml"
SUDOERS = f'Defaults secure_path="{SYSTEM_PATH}"\nop ALL=(ALL) NOPASSWD: ALL\n'
INVENTORY = """\
[agentctl_control]
localhost ansible_connection=local
[agentctl_hosts]
near ansible_host=192.0.2.2
far.example ansible_host=192.0.2.3 ansible_port=2222 agentctl_name=far agentctl_transport=openssh
[all:vars]
ansible_user=op
ansible_python_interpreter=/usr/bin/python3
ansible_pipelining=true
"""


def connect(control, host, number, port):
    link = f"ip link add to{number} netns {control.pid} type veth peer name eth0 netns {host.pid}"
    subprocess.run(["unshare", "--net", *link.split()], env=ENV, check=True)
    control.run(f"ip link set to{number} master lan up")
    host.run(f"ip address add 192.0.2.{number}/24 dev eth0; ip link set eth0 up")
    host.write("/etc/ssh/sshd_config", f"Port {port}\nSubsystem sftp internal-sftp\n")
    host.run("ssh-keygen -qt ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key; systemctl start ssh")
    host.write("/home/op/.ssh/authorized_keys", control.output("cat ~/.ssh/*.pub", "op"), "op")
    control.run(f"ssh-keyscan -t ed25519 -p {port} 192.0.2.{number} >>~/.ssh/known_hosts", "op")


def play(control, options="-e agentctl_deb=dist/agentctl.deb", inventory="inventory.ini"):
    script = f"cd; ansible-playbook -i {inventory} ansible/site.yml {options}"
    done = control.run(script, "op", check=False)
    recap = re.findall(r"^(\S+) +: ok=\d+ +changed=(\d+)", done.stdout, re.MULTILINE)
    done.changed = {name: int(count) for name, count in recap}
    return done


@pytest.fixture(scope="module")
def fleet(boot, package):
    require_root_and("ansible-playbook", "sshd", "ssh", "sudo", "ip")
    with boot("control", "near", "far") as hosts:
        control, near, far = hosts
        for host in hosts:
            host.add_user("op")
            host.write("/etc/sudoers", SUDOERS)
        control.run("mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id_ed25519", "op")
        control.run("ip link add lan up type bridge; ip address add 192.0.2.1/24 dev lan")
        connect(control, near, 2, 22)
        connect(control, far, 3, 2222)
        control.write("/home/op/ansible/site.yml", PLAYBOOK.read_bytes(), "op")
        control.write("/home/op/dist/agentctl.deb", package.read_bytes(), "op")
        control.write("/home/op/inventory.ini", INVENTORY, "op")

        checked = play(control, "--check -e agentctl_deb=dist/agentctl.deb")
        assert checked.returncode == 0, checked.stdout
        assert not any(host.succeeds("command -v agentctl") for host in hosts)
        first = play(control)
        assert first.returncode == 0, first.stdout
        yield SimpleNamespace(control=control, near=near, far=far, first=first)


def test_a_second_run_changes_nothing(fleet):
    assert len(fleet.first.changed) == 3 and all(fleet.first.changed.values())
    second = play(fleet.control)
    assert second.returncode == 0, second.stdout
    assert second.changed == dict.fromkeys(fleet.first.changed, 0)


def test_an_admin_reads_both_transports_through_the_hardened_daemons(fleet, package):
    control = fleet.control
    control.add_user("boss")
    control.run("agentctl agents add boss --runtime claude --admin")
    for host, agent in ((fleet.near, "ada"), (fleet.far, "bob")):
        host.add_user(agent)
        control.run(f"sudo agentctl agents add {agent} --runtime claude --host {host.name}", "op")
        host.write_entry(agent, host=host.name)

    others = (fleet.near, fleet.far)

    def read(user="boss"):
        found = control.run("agentctl sessions all grep pear", user).items
        assert sorted(it["text"] for it in found) == ["pear of ada", "pear of bob", "pear of boss"]

    def relays():
        return [host.output("pgrep -u agentctl-relay -f 'python.* relay' || :") for host in others]

    read()
    read()
    for host in others:
        last = host.run("agentctl audit").items[0]
        assert (last["peer"], last["claimed_caller"]) == ("control", "boss")

    # The relays that are kept serve root too, and find the daemon that an upgrade starts.
    kept = relays()
    fleet.near.install(package)
    fleet.far.run("systemctl restart agentd")
    read()
    read(None)
    assert all(kept) and relays() == kept

    control.run("systemctl stop agentd")
    assert control.output("systemctl show -P Result agentd") == "success"
    wait_for(lambda: not any(relays()), "the connections to end with the daemon")


def test_it_fixes_one_host_without_the_operators_login_from_the_control_host(fleet):
    fleet.near.run("systemctl disable --now agentd.socket; agentctl hosts revoke control")
    # Ansible alone knows this key.
    fleet.control.run("mv ~/.ssh/id_ed25519 ~/.ssh/deploy; rm ~/.ssh/*.pub", "op")
    try:
        options = "--limit near --private-key ~/.ssh/deploy -e agentctl_deb=~/dist/agentctl.deb"
        done = play(fleet.control, options)
    finally:
        fleet.control.run("mv ~/.ssh/deploy ~/.ssh/id_ed25519", "op")
    assert (done.returncode, done.changed) == (0, {"near": 2}), done.stdout


@pytest.mark.parametrize(
    ("inventory", "cause"),
    [
        (INVENTORY, "name it with -e agentctl_deb"),
        (INVENTORY.replace("agentctl_control", "other"), "agentctl_control must hold one host"),
    ],
    ids=["no package", "no control host"],
)
def test_a_mistake_is_named_before_anything_changes(fleet, inventory, cause):
    fleet.control.write("/home/op/wrong.ini", inventory, "op")
    done = play(fleet.control, "", "wrong.ini")
    assert done.returncode and cause in done.stdout
    assert set(done.changed.values()) == {0}

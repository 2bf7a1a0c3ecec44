"""The fleet's speed, as ratios in one run. Needs root, sshd and Ansible.

    sudo .venv/bin/python -m tests.bench.fleet [proxy] [local] [hosts] [rollout] [scale] [load]

Every host is a set of namespaces on this machine, so all of them share its two cores.
"""

import argparse
import itertools
import json
import re
import shlex
import shutil
import statistics
import subprocess
import time
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

from tests.bench.timing import print_header, print_ratio, private_kb, use_two_cores
from tests.support.hosts import Network, child_of
from tests.support.sandbox import SAMPLE
from tests.support.system import install_for_everyone, open_folder

STORE = ".cache/agentctl/turn-review-candidates.jsonl"
CANDIDATES = 10
CLIENTS = 64
SKILL = "---\nname: {name}\ndescription: Use it to write release notes.\n---\n" + "".join(
    f"{step}. Check part {step} of the release, and say what changed.\n" for step in range(1, 41)
)
# One task and no facts. `copy` makes the folders too, with this owner.
PLAYBOOK = """\
- hosts: all
  gather_facts: false
  become: true
  strategy: free
  tasks:
    - ansible.builtin.copy:
        src: "/opt/{{ skill }}/SKILL.md"
        dest: "/home/{{ item }}/.claude/skills/{{ skill }}/"
        owner: "{{ item }}"
        group: "{{ item }}"
        mode: "0644"
      loop: "{{ agents }}"
"""


def add_agent(host, name, **fields):
    account = host.add_agent(name, **fields)
    model = json.loads((SAMPLE / STORE).read_text())
    lines = [
        model | {"id": f"c-{name}-{n}", "title": f"Idea {n} of {name}"} for n in range(CANDIDATES)
    ]
    host.write(STORE, "".join(json.dumps(line) + "\n" for line in lines), account)
    return account


def timed(host, words, user, is_right):
    """From inside the host, so that entering its namespaces is not counted."""
    clock = 'start=$EPOCHREALTIME; "$@" || exit; echo "$start $EPOCHREALTIME" >&2'

    def run():
        done = host.check("bash", "-c", clock, "-", *words, user=user, timeout=600)
        assert is_right(done), done.stdout[-2000:]
        start, end = map(float, done.stderr.split()[-2:])
        return end - start

    return run


def query(host, words, user, items):
    return timed(host, ["agentctl", *words.split()], user, lambda done: len(done.items) == items)


def medians(commands, runs):
    """The commands take turns, after one warm-up, so that drift falls on all of them alike."""
    rounds = [[command() for command in commands] for _ in range(runs + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def proxy(network, options):
    host = network.control
    ada, boss = add_agent(host, "ada"), add_agent(host, "boss", admin=True)
    shutil.copytree(SAMPLE / ".claude", host.path(ada.pw_dir) / ".claude")
    host.check("chown", "-R", "ada:", ada.pw_dir)
    host.start_agentd()
    for verb in ("candidates {}", "sessions {} grep -i migration"):
        items = len(host.run(*verb.format("self").split(), user=ada).items)
        assert items
        proxied = query(host, verb.format("ada"), boss, items)
        ours, own = medians([proxied, query(host, verb.format("self"), ada, items)], options.runs)
        print_ratio(f"`{verb.format('ada')}` through agentd", ours, "on `self`", own, 2)


def local(network, options):
    host = network.control
    agents = [add_agent(host, f"a{number}", admin=not number) for number in range(50)]
    host.start_agentd()
    everyone = [query(host, "candidates", who, 50 * CANDIDATES) for who in (agents[0], None)]
    # In a host with no ledger: reading 50 entries would flatter the ratio.
    alone = network.add_host("alone", agentd=False)
    one = add_agent(alone, "one")
    for each in (alone, host):
        (each.config / "agents/one.yaml").unlink()
    *times, own = medians(
        [*everyone, query(alone, "candidates self", one, CANDIDATES)], options.runs
    )
    for name, ours in zip(("through agentd", "as root"), times, strict=True):
        print_ratio(f"`candidates`, 50 agents, {name}", ours, "one on `self`", own, 25)


class Fleet:
    """Agents spread evenly over hosts, which both agentctl and Ansible can reach."""

    def __init__(self, network, size, transport):
        agents, hosts = size
        self.control = control = network.control
        self.name, self.homes, inventory = f"{agents:,} agents on {hosts} hosts", [], {}
        for number in range(hosts):
            host = network.add_host(f"h{number}")
            network.enrol(host, transport=transport)
            host.check("install", "-d", "-m", "1730", "-g", "crontab", "/var/spool/cron/crontabs")
            names = [f"{host.name}-{each}" for each in range(number, agents, hosts)]
            self.homes += [(host, add_agent(host, name)) for name in names]
            inventory[host.name] = {"agents": names}
            with control.path("/home/op/.ssh/known_hosts").open("a") as known:
                known.write(f"{host.name} {host.host_key}\n")
        python = {"ansible_python_interpreter": "/usr/bin/python3"}
        control.write("/opt/hosts.json", json.dumps({"all": {"hosts": inventory, "vars": python}}))
        self.tuned = ["-f", str(hosts), "-e", "ansible_pipelining=true", "-e"]
        self.tuned.append("ansible_ssh_args='-o ControlMaster=auto -o ControlPersist=1h'")
        control.check("groupadd", "-U", control.operator.pw_name, "agentctl")
        control.start_agentd()
        # agentd keeps a host's connection from the second query on, which is then the warm-up.
        self.query(control.operator)()
        self._rounds = itertools.count()

    def query(self, user):
        return timed(self.control, ["agentctl", "candidates"], user, self.has_every_candidate)

    def has_every_candidate(self, done):
        """Each of them once, in our output or in Ansible's."""
        names = [account.pw_name for _, account in self.homes]
        wanted = [f"Idea {n} of {name}" for name in names for n in range(CANDIDATES)]
        return sorted(re.findall(r'"title": ?"([^"]*)"', done.stdout)) == sorted(wanted)

    def as_operator(self, words, is_right=lambda done: True):
        return timed(self.control, words, self.control.operator, is_right)

    def apply(self):
        """One that changes nothing, since the first is made here."""

        def changed_none(done):
            return len(done.json()["agents"]) == len(self.homes) and not done.json()["changes"]

        words = ["sudo", "agentctl", "apply", "all"]
        self.as_operator(words)()
        return self.as_operator(words, changed_none)

    def set_all(self):
        """Each call changes every entry."""
        value = f"r{next(self._rounds)}"
        seconds = self.as_operator(f"sudo agentctl agents set all labels.round {value}".split())()
        entries = list((self.control.config / "agents").glob("*.yaml"))
        assert sum(value in it.read_text() for it in entries) == len(self.homes)
        return seconds

    def roll_out(self, script):
        """Each call brings a new skill to every home, and checks its text and its owner there."""
        name = f"notes-{next(self._rounds)}"
        self.control.write(f"/opt/{name}/SKILL.md", text := SKILL.format(name=name))
        seconds = self.as_operator(["sh", "-ec", script.replace("NAME", name)])()
        for host, account in self.homes:
            path = host.path(account.pw_dir) / ".claude/skills" / name / "SKILL.md"
            assert path.read_text() == text, path
            assert path.stat().st_uid == path.parent.stat().st_uid == account.pw_uid, path
        return seconds


def hosts(network, options):
    fleet = Fleet(network, options.fleet, options.transport)

    def ansible(*flags):
        words = ["ansible", "all", "-i", "/opt/hosts.json", "-b", "-o", "-a", "agentctl candidates"]
        return fleet.as_operator([*words, *flags], fleet.has_every_candidate)

    ours = {"through agentd": fleet.query(fleet.control.operator), "as root": fleet.query(None)}
    *times, peer = medians([*ours.values(), ansible(*fleet.tuned)], options.long_runs)
    for name, seconds in zip(ours, times, strict=True):
        print_ratio(f"`candidates`, {fleet.name}, {name}", seconds, "tuned Ansible", peer, 1 / 5)


def rollout(network, options):
    fleet = Fleet(network, options.fleet, options.transport)
    fleet.control.write("/opt/copy.yaml", PLAYBOOK)
    fleet.apply()
    playbook = ["ansible-playbook", "-i", "/opt/hosts.json", *fleet.tuned, "/opt/copy.yaml"]
    scripts = (
        "sudo agentctl library add /opt/NAME; sudo agentctl apply all",
        shlex.join([*playbook, "-e", "skill=NAME"]),
    )
    ours, peer = medians([partial(fleet.roll_out, it) for it in scripts], options.long_runs)
    print_ratio(f"one new skill, {fleet.name}", ours, "tuned Ansible's `copy`", peer, 1 / 3)


def scale(network, options):
    with closing(Network(network.bin)) as other:
        large = Fleet(network, options.large, options.transport)
        small = Fleet(other, options.fleet, options.transport)
        growth = len(large.homes) / len(small.homes)
        jobs = {
            "`candidates`": lambda fleet: fleet.query(fleet.control.operator),
            "`apply all`, with no change": Fleet.apply,
            "`agents set all`": lambda fleet: fleet.set_all,
        }
        for name, job in jobs.items():
            ours, peer = medians([job(large), job(small)], options.long_runs)
            print_ratio(f"{name}, {large.name}", ours, small.name, peer, growth)


def load(network, options):
    """Each client asks for the agents in turn, and compares each answer with the agent's own."""
    host = network.control
    agents = [add_agent(host, f"a{number}", admin=True) for number in range(8)]
    expected = {a.pw_name: host.run("candidates", "self", user=a).items for a in agents}
    assert all(len(items) == CANDIDATES for items in expected.values())
    host.write("/opt/expected.json", json.dumps(expected))
    host.write("/opt/client.py", Path(__file__).with_name("fleet_client.py").read_text())
    host.start_agentd()
    daemon, ends = child_of(host.agentd), time.time() + options.seconds + 5
    words = [
        network.bin / "python",
        "/opt/client.py",
        "/opt/expected.json",
        ends - options.seconds,
        ends,
    ]
    clients = [
        host.start(*words, user=agents[number % len(agents)], stdout=subprocess.PIPE)
        for number in range(CLIENTS)
    ]
    time.sleep(max(0, ends - options.seconds - time.time()))
    memory = []
    while time.time() < ends:
        time.sleep(1)
        memory.append(private_kb(daemon) / 1000)
    counts = sum((Counter(json.load(client.stdout)) for client in clients), Counter())
    logged = len((host.path("/var/log/agentctl/audit.jsonl")).read_text().splitlines())
    third = len(memory) // 3
    thirds = [statistics.median(memory[n * third : (n + 1) * third]) for n in range(3)]
    is_met = counts["right"] == counts.total() == logged and thirds[2] <= thirds[0] * 1.05
    print(
        f"\n{CLIENTS} clients for {options.seconds} s: {counts['right']:,} right answers, "
        f"{counts['wrong']} wrong, {counts['lost']} lost, {logged:,} audit lines; the daemon held "
        f"{', '.join(f'{each:.1f}' for each in thirds)} MB in each third of the run: "
        f"{'met' if is_met else '**not met**'}"
    )


BENCHMARKS = {each.__name__: each for each in (proxy, local, hosts, rollout, scale, load)}


def size(text):
    agents, hosts = map(int, text.split("/"))
    return agents, hosts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=[[], *BENCHMARKS])
    parser.add_argument("--runs", type=int, default=21)
    parser.add_argument("--long-runs", type=int, default=5, help="of hosts, rollout and scale")
    parser.add_argument("--fleet", type=size, default="200/20", metavar="AGENTS/HOSTS")
    parser.add_argument("--large", type=size, default="1000/50", metavar="AGENTS/HOSTS")
    parser.add_argument("--transport", choices=["paramiko", "openssh"], default="paramiko")
    parser.add_argument("--seconds", type=int, default=60, help="of the load")
    options = parser.parse_args()
    use_two_cores()
    folder = open_folder()
    try:
        bin = install_for_everyone(folder)
        print_header("query", "time", "peer", "time", "ratio", "target", "")
        for name in options.names or BENCHMARKS:
            with closing(Network(bin)) as network:
                BENCHMARKS[name](network, options)
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()

"""The fleet's speed, as ratios in one run. Needs root, sshd and Ansible.

    sudo .venv/bin/python -m tests.bench.fleet [proxy] [local] [hosts] [load]

Every host is a set of namespaces on this machine, so all of them share its two cores.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.bench.timing import print_header, print_ratio, private_kb, use_two_cores
from tests.support.hosts import Network, child_of
from tests.support.sandbox import SAMPLE
from tests.support.system import install_for_everyone, open_folder

STORE = ".cache/agentctl/turn-review-candidates.jsonl"
CANDIDATES = 10
CLIENTS = 64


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


def hosts(network, options):
    control, names = network.control, [f"h{number}" for number in range(20)]
    for name in names:
        host = network.add_host(name)
        network.enrol(host)
        for number in range(10):
            add_agent(host, f"{name}-{number}")
        with control.path("/home/op/.ssh/known_hosts").open("a") as known:
            known.write(f"{name} {host.host_key}\n")

    def ansible(*flags):
        words = ["ansible", "all", "-i", ",".join(names), "-b", "-o", "-a", "agentctl candidates"]
        words += ["-e", "ansible_python_interpreter=/usr/bin/python3", *flags]
        return timed(
            control,
            words,
            control.operator,
            lambda done: done.stdout.count('"title"') == 200 * CANDIDATES,
        )

    peers = {
        "Ansible": ansible(),
        "Ansible, 20 forks and pipelining": ansible("-f", "20", "-e", "ansible_pipelining=true"),
    }
    ours = query(control, "candidates", None, 200 * CANDIDATES)
    ours, *theirs = medians([ours, *peers.values()], max(3, options.runs // 4))
    for name, peer in zip(peers, theirs, strict=True):
        print_ratio("`candidates`, 200 agents on 20 hosts", ours, name, peer, 1 / 3)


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


BENCHMARKS = {each.__name__: each for each in (proxy, local, hosts, load)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=[[], *BENCHMARKS])
    parser.add_argument("--runs", type=int, default=21)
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

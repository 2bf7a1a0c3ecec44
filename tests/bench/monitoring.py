"""`status`, `doctor` and `report` for 30 agents over 120 days, beside `candidates`. Needs root.

    sudo .venv/bin/python -m tests.bench.monitoring

The journals are made up, by tests/support/history.py, and the homes have few transcripts.
"""

import argparse
import shutil
from contextlib import closing

from tests.bench.timing import medians, print_header, use_two_cores
from tests.support.history import live_as_a_fleet
from tests.support.system import Machine, install_for_everyone, open_folder

AGENTS = 30
VERBS = ("candidates", "status", "doctor", "report")


def measure(machine, options):
    accounts = [machine.add_agent(f"a{number}") for number in range(AGENTS)]
    live_as_a_fleet([account.pw_dir for account in accounts])
    for account in accounts:
        machine.give(account)
    machine.start_agentd()
    # doctor finds failures in these homes, and says so with status 5.
    tolerant = [
        "sh",
        "-c",
        '"$@"; case $? in 0|5) ;; *) exit 1 ;; esac',
        "-",
        machine.bin / "agentctl",
    ]
    commands = [[*tolerant, verb, "all", "-o", "json"] for verb in VERBS]
    env = machine.as_user(None)["env"]
    times = medians(commands, env, options.runs)
    print_header(f"{AGENTS} agents, as root", "time", "over `candidates`")
    for verb, took in zip(VERBS, times, strict=True):
        print(f"| `{verb} all` | {took * 1000:,.0f} ms | {took / times[0]:.1f} |")
    print(f"\nThe page: {(machine.root / 'root/agentctl-report.html').stat().st_size:,} bytes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    use_two_cores()
    folder = open_folder()
    try:
        with closing(Machine(install_for_everyone(folder))) as machine:
            measure(machine, options)
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()

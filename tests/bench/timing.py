"""Timing whole processes side by side."""

import compileall
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.support.sandbox import REPO


def command_at(commit, folder):
    """Both commits run from a copy like this, on the same interpreter and libraries."""
    folder.mkdir()
    tree = subprocess.check_output(["git", "archive", commit, "agentctl"], cwd=REPO)
    subprocess.run(["tar", "x"], input=tree, cwd=folder, check=True)
    compileall.compile_dir(folder, quiet=1)
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-m", "agentctl"]


def seconds(command, env):
    started = time.perf_counter()
    # A pipe, since ripgrep and jq may take short cuts when their output is /dev/null.
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, cwd=env["HOME"])
    if done.returncode:
        raise SystemExit(f"{command} exited {done.returncode}: {done.stdout[-500:]}")
    return time.perf_counter() - started


def cpu_seconds(command, env):
    """User and system time, of the command's children too."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds(command, env)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def medians(commands, env, runs, clock=seconds):
    """The commands take turns, after one warm-up, so that drift falls on all of them alike."""
    rounds = [[clock(command, env) for command in commands] for _ in range(runs + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def peak_private_mb(command, env):
    """The most anonymous memory that any one process of the command was seen to hold."""
    peak = 0
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, cwd=env["HOME"]) as process:
        while process.poll() is None:
            try:
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
                peak = max(peak, *map(private_kb, [process.pid, *children.split()]))
            except (FileNotFoundError, ProcessLookupError):
                continue
            time.sleep(0.002)
    if process.returncode:
        raise SystemExit(f"{command} exited {process.returncode}")
    return peak / 1000


def private_kb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) if "RssAnon:" in status else 0


def use_two_cores():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def print_header(*columns):
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def print_ratio(name, ours, peer_name, peer, target):
    ratio = ours / peer
    verdict = "met" if ratio <= target else "**not met**"
    print(
        f"| {name} | {ours * 1000:,.0f} ms | {peer_name} | {peer * 1000:,.0f} ms "
        f"| {ratio:.2f} | {target:g} | {verdict} |",
        flush=True,
    )

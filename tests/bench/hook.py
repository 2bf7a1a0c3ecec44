"""How long a turn waits for the hook that `apply` installs: `python -m tests.bench.hook`."""

import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.bench.timing import print_header, print_ratio, use_two_cores
from tests.support.sandbox import Sandbox
from tests.support.system import wait_for
from tests.support.transcripts import PROJECT, SESSION, line, user

RUNS = 40
TARGET = 2
TRANSCRIPT_MB = 100


def seconds(command, payload, env):
    """Until both pipes have closed, which is what a runtime waits for."""
    started = time.perf_counter()
    subprocess.run(command, shell=True, input=payload, env=env, capture_output=True, check=True)
    return time.perf_counter() - started


def main(box):
    record = line(user("No, never edit a migration that has been applied. " * 20))
    transcript = box.write(
        f"{PROJECT}/{SESSION}.jsonl", record * (TRANSCRIPT_MB * 10**6 // len(record))
    )
    # No review falls due, since one in the background would take a core from either command.
    box.write(".config/agentctl/self.yaml", "review_every: 1000000\n")
    box.run("apply", "self").check_returncode()
    [group] = json.loads((box.home / ".claude/settings.json").read_text())["hooks"]["Stop"]
    hook, bare = group["hooks"][0]["command"], f"{shlex.quote(sys.executable)} -c pass"
    payload = json.dumps({"session_id": SESSION, "transcript_path": str(transcript)}).encode()
    turns = box.home / ".local/state/agentctl/turns-v1.claude"
    rounds = []
    for count in range(1, RUNS + 2):
        rounds.append([seconds(command, payload, box.env) for command in (bare, hook)])
        wait_for(lambda count=count: turns.exists() and turns.stat().st_size == count, "the hook")
    peer, ours = (statistics.median(times) for times in zip(*rounds[1:], strict=True))
    print_header("command", "time", "peer", "its time", "ratio", "target", "result")
    print_ratio("the Stop hook", ours, "`python -c pass`", peer, TARGET)


if __name__ == "__main__":
    use_two_cores()
    with tempfile.TemporaryDirectory() as folder:
        main(Sandbox(Path(folder)))

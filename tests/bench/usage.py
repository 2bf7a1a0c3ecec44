"""Time `usage` beside ccusage on a large home: `uv run python -m tests.bench.usage --help`.

It needs root, to run with no network, and ccusage from `.ci/install-runtimes`.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
from pathlib import Path

from tests.bench.timing import (
    cpu_seconds,
    medians,
    peak_private_mb,
    print_header,
    print_ratio,
    use_two_cores,
)
from tests.bench.verbs import home_of
from tests.support import ccusage
from tests.support.runtimes import only_loopback
from tests.support.sandbox import COMMAND

DAILY = [COMMAND, "usage", "--by", "day", "--by", "model", "--timeout", "3600"]


def compare(env, runs):
    answer = json.loads(subprocess.check_output(DAILY, env=env))
    ours, theirs = ccusage.ours(answer["items"]), ccusage.theirs(env)
    if not ours or ours.keys() != theirs.keys():
        raise SystemExit("the two have different days or models")
    for key, figure in ours.items():
        if not math.isclose(figure, theirs[key], rel_tol=0, abs_tol=1e-6):
            raise SystemExit(f"{key}: {figure}, and ccusage has {theirs[key]}")
    print(f"Tokens and dollars agree for all {len(answer['items'])} days and models.\n")

    commands = [DAILY, ccusage.DAILY]
    print_header("query", "time", "peer", "its time", "ratio", "target", "")
    mine, peer = medians(commands, env, runs)
    print_ratio("`usage --by day --by model`", mine, "`ccusage daily --offline`", peer, 0.333)
    mine, peer = medians(commands, env, 1, cpu_seconds)
    print(f"\nCPU time: {mine:.1f} s, to {peer:.1f} s.")
    mine, peer = (peak_private_mb(command, env) for command in commands)
    print(f"Peak memory of a process: {mine:.0f} MB (target 150), to {peer:.0f} MB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the home is built and kept")
    parser.add_argument("transcripts", type=Path, help="real Claude Code transcripts to build from")
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    options.folder = options.folder.resolve()
    use_two_cores()
    transcripts = home_of(options, "2gb", 2)["HOME"] + "/.claude"
    with tempfile.TemporaryDirectory() as home, only_loopback():
        own = {"HOME": home, "AGENTCTL_CONFIG_DIR": f"{home}/etc", "PATH": os.environ["PATH"]}
        compare(own | {"CLAUDE_CONFIG_DIR": transcripts, "TZ": "UTC"}, options.runs)

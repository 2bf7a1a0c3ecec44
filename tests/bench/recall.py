"""Time `recall` on a large home: `uv run python -m tests.bench.recall --help`.

The home's index is built anew, and the sessions that the benchmark adds are removed again.
"""

import argparse
import json
import random
import statistics
import time
import uuid
from pathlib import Path

from agentctl.recall.sqlite import index_path
from tests.bench import build_home
from tests.bench.timing import (
    cpu_seconds,
    medians,
    print_header,
    print_ratio,
    seconds,
    use_two_cores,
)
from tests.bench.verbs import EMPTY_HOME_VERBS, home_of, output_of
from tests.support.sandbox import COMMAND

UPDATE = [COMMAND, "index", "update", "self"]
NEW_MEGABYTES = (1, 4, 16, 64)


def first_build(env):
    index = index_path(Path(env["HOME"]))
    index.unlink(missing_ok=True)
    started = time.perf_counter()
    messages = json.loads(output_of(UPDATE, env))["messages"]
    print(
        f"The first build took {time.perf_counter() - started:,.0f} s, "
        f"for {messages:,} messages in {index.stat().st_size / 1e6:,.0f} MB.\n"
    )


def queries(options, env, seeds):
    common = build_home.common_word(seeds, options.gigabytes, 3500 * options.gigabytes)
    wanted = {
        "rare word": build_home.RARE[0],
        "common word": common,
        "question": f"why is the retry safe with the {build_home.RARE[1]} key",
        "five common words": "file test error line code",
    }
    empty = f"HOME={home_of(options, 'empty', 0)['HOME']}"
    commands = [["env", COMMAND, "recall", "self", words] for words in wanted.values()]
    for command in commands:
        if not json.loads(output_of(command, env))["items"]:
            raise SystemExit(f"{command} found nothing")
    peer_verb = EMPTY_HOME_VERBS[0]
    peer_command = ["env", empty, COMMAND, *peer_verb.split()]
    *times, peer = medians([*commands, peer_command], env, options.runs, options.clock)
    print_header("query", "time", "peer", "its time", "ratio", "target", "")
    for name, ours in zip(wanted, times, strict=True):
        print_ratio(name, ours, f"`{peer_verb}`, empty home", peer, 1.5)


def updates(options, env, seeds):
    (idle,) = medians([UPDATE], env, options.runs, options.clock)
    print(f"\nAn update with nothing new takes {idle * 1000:,.0f} ms.\n")
    print_header("new", "time", "over an idle update, for each MB")
    folder, rng = Path(env["HOME"], ".claude/projects/-srv-new"), random.Random()
    folder.mkdir(exist_ok=True)
    for megabytes in NEW_MEGABYTES:
        times, sizes = [], []
        for _ in range(3):
            path = folder / f"{uuid.uuid4()}.jsonl"
            build_home.write_transcript(path, rng, seeds, megabytes * 1e6, time.time(), [])
            sizes.append(path.stat().st_size / 1e6)
            times.append(options.clock(UPDATE, env))
            path.unlink()
        taken, size = statistics.median(times), statistics.median(sizes)
        each = (taken - idle) / size
        print(f"| {size:.1f} MB | {taken * 1000:,.0f} ms | {each * 1000:,.0f} ms |", flush=True)
    folder.rmdir()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the homes are built and kept")
    parser.add_argument("transcripts", type=Path, help="real Claude Code transcripts to build from")
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--files", type=int, help="by default, 2,500 for each gigabyte")
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument(
        "--cpu", dest="clock", action="store_const", const=cpu_seconds, default=seconds
    )
    options = parser.parse_args()
    options.folder = options.folder.resolve()
    use_two_cores()
    env = home_of(options, f"{options.gigabytes:g}gb", options.gigabytes, options.files)
    seeds = build_home.load_seeds(options.transcripts)
    first_build(env)
    queries(options, env, seeds)
    updates(options, env, seeds)

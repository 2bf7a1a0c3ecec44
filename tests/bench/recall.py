"""Time `recall` on a large home: `uv run python -m tests.bench.recall --help`.

Each index is built in a home of hard links to the large one, which is removed again.
"""

import argparse
import json
import os
import random
import resource
import shutil
import sqlite3
import statistics
import time
import uuid
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from agentctl.recall.sqlite import index_path
from agentctl.recall.words import query_terms
from tests.bench import build_home
from tests.bench.timing import (
    command_at,
    cpu_seconds,
    medians,
    print_header,
    print_ratio,
    seconds,
    use_two_cores,
)
from tests.bench.verbs import EMPTY_HOME_VERBS, home_of, output_of
from tests.support.releases import RELEASED_COMMIT
from tests.support.sandbox import COMMAND

UPDATE = [COMMAND, "index", "update", "self"]
NEW_MEGABYTES = (1, 4, 16, 64)


def linked(env, home):
    """The environment of a new home with the same transcripts."""
    shutil.copytree(Path(env["HOME"], ".claude"), home / ".claude", copy_function=os.link)
    return {**env, "HOME": str(home), "AGENTCTL_CONFIG_DIR": str(home / "etc")}


def built(program, env, clock):
    """The time of a first build, and the keys of its messages. Every planted word must be there."""
    os.sync()
    taken = clock([*program, *UPDATE[1:]], env)
    with closing(sqlite3.connect(index_path(Path(env["HOME"])))) as index:
        for word in build_home.RARE:
            matching = "SELECT count(*) FROM terms WHERE terms MATCH ?"
            [(found,)] = index.execute(matching, query_terms(word))
            if found != build_home.RARE_HITS:
                raise SystemExit(f"{program} indexed {word} {found} times")
        return taken, {key for (key,) in index.execute("SELECT key FROM messages")}


def first_build(options, env, scratch):
    ours, keys = built([COMMAND], env, options.clock)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
    released = command_at(RELEASED_COMMIT, scratch / "released")
    peer, its_keys = built(released, linked(env, scratch / "old"), options.clock)
    if missing := its_keys - keys:
        raise SystemExit(f"the index lacks {len(missing):,} messages that {RELEASED_COMMIT} holds")
    print_header("work", "time", "peer", "its time", "ratio", "target", "")
    print_ratio("the first build", ours, RELEASED_COMMIT, peer, 0.5)
    size = index_path(Path(env["HOME"])).stat().st_size / 1e6
    print(f"\n{len(keys):,} messages in {size:,.0f} MB. No process held over {peak:.0f} MB.\n")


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
    parser.add_argument("--first-build", action="store_true", help="time only the first build")
    options = parser.parse_args()
    options.folder = options.folder.resolve()
    use_two_cores()
    env = home_of(options, f"{options.gigabytes:g}gb", options.gigabytes, options.files)
    with TemporaryDirectory(dir=options.folder) as scratch:
        env = linked(env, Path(scratch, "new"))
        first_build(options, env, Path(scratch))
        if not options.first_build:
            seeds = build_home.load_seeds(options.transcripts)
            queries(options, env, seeds)
            updates(options, env, seeds)

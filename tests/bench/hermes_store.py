"""Time grep on a large Hermes store beside sqlite3's LIKE scan of the same three columns.

`uv run python -m tests.bench.hermes_store --help`. The store has no search tables, which are most
of a real one's bytes and which neither side reads. It needs the `sqlite3` program.
"""

import argparse
import json
import os
import random
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from tests.bench.timing import (
    cpu_seconds,
    medians,
    peak_private_mb,
    print_header,
    print_ratio,
    seconds,
    use_two_cores,
)
from tests.support.sandbox import COMMAND, REPO
from tests.support.stores import HERMES_DB, add_hermes, hermes_call, hermes_result, load, said

TARGET = 1.5
RARE, HITS = "quince-marmalade", 20
# grep's arguments, and the texts that LIKE looks for.
CASES = {
    "a rare word": ([RARE], [RARE]),
    "the same, in any case": (["-i", RARE.upper()], [RARE]),
    "either of two": ([f"{RARE}|damson-cheese"], [RARE, "damson-cheese"]),
}


def build(path, gigabytes):
    """Sessions of 5 to 60 tool calls, whose text is this project's own source."""
    chance = random.Random(6)
    corpus = "".join(file.read_text() for file in sorted((REPO / "agentctl").rglob("*.py")))

    def text(usual):
        size = min(50_000, int(chance.lognormvariate(0, 1.2) * usual))
        start = chance.randrange(len(corpus) - size)
        return corpus[start : start + size]

    sessions = []
    with closing(load(path, "hermes")) as store:
        while path.stat().st_size < gigabytes * 1e9:
            messages = [said("user", text(150))]
            for number in range(chance.randint(5, 60)):
                call = hermes_call(f"c{number}", "terminal", {"command": text(120)})
                thought = text(150)
                messages.append({**call, "reasoning": thought, "reasoning_content": thought})
                messages.append(hermes_result(f"c{number}", "terminal", {"output": text(1500)}))
            sessions.append(f"s{len(sessions):06}")
            store.execute("BEGIN")
            messages.append(said("assistant", text(400)))
            add_hermes(store, sessions[-1], *messages, system_prompt=corpus[:15_000])
            store.execute("COMMIT")
        for session in chance.choices(sessions, k=HITS):
            add_hermes(store, session, said("user", f"Find the {RARE}."))


def like_scan(path, texts, is_closed):
    columns = ("content", "tool_calls", "reasoning")
    tests = " OR ".join(f"{column} LIKE '%{text}%'" for text in texts for column in columns)
    return [
        "sqlite3",
        f"file:{path}?{'immutable=1' if is_closed else 'mode=ro'}",
        f"SELECT count(*) FROM messages WHERE {tests}",
    ]


def measure(home, options):
    if not (path := home / HERMES_DB).exists():
        build(path, options.gigabytes)
        os.sync()
    env = {"HOME": str(home), "PATH": os.environ["PATH"], "AGENTCTL_CONFIG_DIR": str(home / "etc")}
    print(f"{path.stat().st_size / 1e9:.2f} GB\n")
    print_header("pattern", "agentctl", "peer", "its time", "ratio", "target", "")
    with closing(sqlite3.connect(path)) as hermes:
        # Hermes leaves its WAL behind even when it exits.
        hermes.execute("SELECT count(*) FROM sqlite_master").fetchall()
        for name in CASES:
            command = compare(name, path, env, options)
        peak = peak_private_mb(command, env)
    compare("a rare word", path, env, options, is_closed=True)
    print(f"\npeak memory: {peak:.0f} MB")


def compare(name, path, env, options, is_closed=False):
    arguments, texts = CASES[name]
    commands = [
        [COMMAND, "sessions", "self", "grep", *arguments],
        like_scan(path, texts, is_closed),
    ]
    ours, peers = (json.loads(subprocess.check_output(it, env=env)) for it in commands)
    if not len(ours["items"]) == peers == HITS:
        raise SystemExit(f"{name}: {len(ours['items'])} and {peers} hits, not {HITS}")
    times = medians(commands, env, options.runs, cpu_seconds if options.cpu else seconds)
    print_ratio(name + ", with no WAL" * is_closed, times[0], "sqlite3", times[1], TARGET)
    return commands[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--cpu", action="store_true", help="CPU time, in place of the clock's")
    parser.add_argument("--folder", type=Path, help="keep the store here, for the next run")
    options = parser.parse_args()
    use_two_cores()
    with tempfile.TemporaryDirectory() as scratch:
        measure((options.folder or Path(scratch)).resolve(), options)


if __name__ == "__main__":
    main()

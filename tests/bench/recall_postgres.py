"""Time recall on PostgreSQL at two sizes: `uv run python -m tests.bench.recall_postgres --help`.

Ten agents share made-up messages, whose words follow Zipf's law. A query is timed inside the
process, from connecting to the ranked rows, so that Python's start-up does not flatter the ratio.
"""

import argparse
import random
import statistics
import time
from functools import partial
from itertools import accumulate

from agentctl.core.problems import Problems
from agentctl.core.times import from_epoch
from agentctl.recall.messages import Message
from agentctl.recall.postgres import database_at
from agentctl.recall.roles import grant
from agentctl.verbs.queries import Recall
from agentctl.verbs.recall import rows_from
from tests.bench.timing import print_header, print_ratio, use_two_cores
from tests.support.postgres import Cluster, sql

AGENTS = 10
BATCH = 1000
WORDS = [f"w{rank}x" for rank in range(1, 50_001)]
SHARES = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
WORDS_IN_A_MESSAGE = 20
QUERIES = {
    "a word in 1 of 20,000 messages": "w35000x",
    "a word in 1 of 1,000": "w1750x",
    "a word in 1 of 100": "w175x",
    "a word in 1 of 6": "w10x",
    "two common words": "w10x w20x",
    "five words, common to rare": "w3x w40x w300x w2000x w20000x",
}


def message(rng, number, total):
    words = rng.choices(WORDS, cum_weights=SHARES, k=WORDS_IN_A_MESSAGE)
    return Message(
        key=number,
        digest=rng.getrandbits(63),
        weight=rng.choice((0.5, 0.6, 1.0)),
        timestamp=from_epoch(time.time() - 300 * 86400 * (1 - number / total)),
        session_id=f"s{number // 200}",
        role="assistant",
        kind="message",
        runtime="claude",
        event_id=f"e{number}",
        lane="interactive",
        cwd="/srv/app",
        path=f"/s{number // 200}.jsonl",
        line=number % 200,
        tool=None,
        is_error=False,
        text=" ".join(words),
    )


def filled(cluster, total):
    """The URLs of agentd and of one agent."""
    admin, rng = cluster.new_database(), random.Random(7)
    urls = [grant(admin, f"agent-{number}") for number in range(AGENTS)]
    for first in range(0, total, BATCH):
        batch = [message(rng, number, total) for number in range(first, first + BATCH)]
        with database_at(urls[first // BATCH % AGENTS], 600) as database:
            database.add(batch, "benchmark", first)
    # As autovacuum would have, by the time that a fleet has so many.
    sql(admin, "VACUUM ANALYZE agentctl.messages")
    return {"fleet": grant(admin, None), "one agent": urls[0]}


def seconds(url, words):
    started = time.perf_counter()
    with database_at(url, 60) as database:
        database.names = {copy.id: copy.name for copy in database.copies()}
        rows = rows_from(database, Recall(query=words), set(), Problems("benchmark"))
    taken = time.perf_counter() - started
    if not all(set(words.split()) & set(row.text.split()) for row in rows):
        raise SystemExit(f"{words!r} found a message without it")
    return taken


def compare(cluster, options):
    small, large = map(partial(filled, cluster), (options.messages // 10, options.messages))
    print_header(
        "query", f"{options.messages:,} messages", "peer", "its time", "ratio", "target", ""
    )
    for caller in large:
        for name, words in QUERIES.items():
            rounds = [
                (seconds(large[caller], words), seconds(small[caller], words))
                for _ in range(options.runs + 1)
            ]
            ours, peer = map(statistics.median, zip(*rounds[1:], strict=True))
            print_ratio(f"{caller}: {name}", ours, f"{options.messages // 10:,}", peer, 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000, help="about 1 GB of disk")
    parser.add_argument("--runs", type=int, default=15)
    options = parser.parse_args()
    use_two_cores()
    cluster = Cluster()
    try:
        compare(cluster, options)
    finally:
        cluster.close()

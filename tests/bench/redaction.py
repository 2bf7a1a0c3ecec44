"""How much redaction hides, damages and costs: python -m tests.bench.redaction [FOLDER ...]

Each folder is ordinary text: transcripts, source or logs. Changed lines go to standard error, to be
read. Run it with an earlier release first on PYTHONPATH for that release's figures.
"""

import json
import sys
import time
from collections import Counter
from pathlib import Path

from agentctl.core.events import strings_in
from agentctl.core.redaction import find_secrets
from tests.support.secret_shapes import missed, shapes

SUFFIXES = {".py", ".js", ".mjs", ".ts", ".json", ".jsonl", ".md", ".yaml", ".yml", ".log"}
# Longer lines are minified bundles and data, which nobody reads by the line.
MAX_LINE_CHARS = 2000
HOSTILE = [
    "a",
    "://a:",
    "eyJ",
    "password=",
    "token: a ",
    "curl -u ",
    "value:a\nkey ",
    "\x1b[m",
    "pw",
]


def texts_in(folder):
    for path in sorted(Path(folder).rglob("*")):
        if path.suffix not in SUFFIXES or not path.is_file():
            continue
        text = path.read_text(encoding="utf-8", errors="replace")
        if path.suffix == ".jsonl":
            for line in text.split("\n"):
                try:
                    yield from strings_in(json.loads(line))
                except ValueError:
                    yield "", line
        elif max(map(len, text.split("\n"))) <= MAX_LINE_CHARS:
            yield "", text


def changed_lines(key, text):
    """By where each starts."""
    changed = {}
    for secret in find_secrets(text, key):
        start = text.rfind("\n", 0, secret.start) + 1
        while start < secret.end:
            end = text.find("\n", start) % (len(text) + 1)
            around = text[max(start, secret.start - 50) : min(end, secret.end + 20)]
            changed[start] = f"{secret.kind}\t{key}\t{around.strip()[:130]!r}"
            start = end + 1
    return changed.values()


def report_damage(folder):
    lines = changed = size = seconds = 0
    for key, text in texts_in(folder):
        started = time.process_time()
        found = changed_lines(key, text)
        seconds += time.process_time() - started
        lines += sum(1 for line in text.split("\n") if line.strip())
        changed, size = changed + len(found), size + len(text)
        sys.stderr.writelines(f"{line}\n" for line in found)
    rate, speed = 1e4 * changed / lines, size / seconds / 1e6
    print(f"{folder}: {changed} of {lines} lines, {rate:.2f} in 10,000; {speed:.0f} MB/s")


def report_shapes():
    # Other draws than the test's, which the rules were developed against.
    every, leaked = (Counter(group for group, _ in it) for it in (shapes(), missed(first_draw=100)))
    for group, count in every.items():
        print(f"{group}: {count - leaked[group]} of {count}")
    print(f"hidden: {every.total() - leaked.total()} of {every.total()}")


def report_hostile():
    for piece in HOSTILE:
        seconds = []
        for size in (250_000, 1_000_000):
            started = time.process_time()
            find_secrets(piece * (size // len(piece)))
            seconds.append(time.process_time() - started)
        print(f"{piece!r}: {seconds[0]:.2f} s for 0.25 MB, {seconds[1]:.2f} s for 1 MB")


if __name__ == "__main__":
    for given in sys.argv[1:]:
        report_damage(given)
    if not sys.argv[1:]:
        report_shapes()
        report_hostile()

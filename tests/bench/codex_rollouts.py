"""Time grep beside ripgrep on 2 GB of Codex rollouts.

The conversations are real Claude Code ones, written again as Codex would: each message and output
twice, half of the sessions in code mode, amid the bookkeeping lines of a recorded rollout.
"""

import argparse
import json
import os
import random
import re
import time
import uuid
from pathlib import Path

from agentctl.runtimes.claude.records import events
from tests.bench.build_home import DAYS, FILES_PER_GB, GB, RARE, RARE_HITS, iso
from tests.bench.timing import (
    cpu_seconds,
    medians,
    print_header,
    print_ratio,
    seconds,
    use_two_cores,
)
from tests.bench.verbs import GREP, check_hits
from tests.support import codex
from tests.support.sandbox import FIXTURES

# The size of the vendor's prompt, which opens each rollout.
INSTRUCTIONS = "Follow the conventions of the repository. " * 500
RECORDED = next((FIXTURES / "codex").rglob("*0dcd*.jsonl")).read_text().splitlines()
COUNTS = [json.loads(next(it for it in RECORDED if word in it)) for word in ("_record", '_count"')]


def encoded(records):
    """With a mark where each time goes."""
    lines = (json.dumps(it, ensure_ascii=False, separators=(",", ":")) for it in records)
    return re.sub(r'(?m)(?<=^\{"timestamp":")[^"]+', "\1", "\n".join(lines) + "\n").encode()


def rewritten(transcript, is_code_mode):
    command = ""
    for event in (event for line in transcript.splitlines() if line for event in events(line)):
        text = "\n".join(text for _, text in event.parts)
        if event.kind == "tool_call":
            command = text
        elif event.kind == "tool_result" and is_code_mode:
            code = f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)"
            yield from (*codex.scripted(code, [text], codex.step(command, text)), *COUNTS)
        elif event.kind == "tool_result":
            call, output = codex.ran(command, text)
            copy = codex.step(command, text)
            copy["payload"]["item"]["id"] = call["payload"]["call_id"]
            yield from (call, copy, output, *COUNTS)
        else:
            yield from codex.typed(text) if event.role == "user" else codex.said(text)


def build(home, folder, gigabytes):
    transcripts = [path.read_bytes() for path in sorted(folder.rglob("*.jsonl"))]
    seeds = [[encoded(rewritten(it, mode)) for it in transcripts] for mode in (False, True)]
    rng, files = random.Random(7), round(gigabytes * FILES_PER_GB)
    weights = [rng.lognormvariate(0, 1.2) for _ in range(files)]
    planted = [(rng.randrange(files), word) for word in RARE * RARE_HITS]
    room, left = gigabytes * GB, sum(weights)
    for number, weight in enumerate(weights):
        ended = time.time() - DAYS * 86400 * number / files
        session = str(uuid.UUID(int=rng.getrandbits(128)))
        meta = {"id": session, "cwd": "/srv/app", "base_instructions": {"text": INSTRUCTIONS}}
        pieces = [encoded([codex.record("session_meta", source="cli", **meta)])]
        while sum(map(len, pieces)) < room * weight / left:
            pieces.append(rng.choice(seeds[number % 2]))
        for word in (word for place, word in planted if place == number):
            pieces.insert(rng.randint(1, len(pieces)), encoded(codex.said(f"Use the {word} key.")))
        day = iso(ended)[:10].replace("-", "/")
        path = home / f".codex/sessions/{day}/rollout-{session}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        times = (iso(ended - len(pieces) + place).encode() for place in range(len(pieces)))
        room -= path.write_bytes(b"".join(piece.replace(b"\1", next(times)) for piece in pieces))
        left -= weight
        os.utime(path, (ended, ended))


def main(options):
    home = options.folder.resolve() / f"codex-{options.gigabytes:g}gb"
    if not home.exists():
        build(home, options.transcripts, options.gigabytes)
        os.sync()
    env = {"HOME": str(home), "PATH": os.environ["PATH"], "AGENTCTL_CONFIG_DIR": str(home / "etc")}
    sizes = [path.stat().st_size for path in home.rglob("*.jsonl")]
    print(f"{len(sizes):,} rollouts, {sum(sizes) / GB:.2f} GB\n")
    check_hits(env, ["|".join(RARE)], RARE_HITS * len(RARE))
    print_header("query", "time", "peer", "its time", "ratio", "target", "")
    for name, arguments, target in [
        ("rare literal", [RARE[0]], 1.75),
        ("rare literal, `-i`", ["-i", RARE[0]], 1.75),
        ("three words", ["|".join(RARE)], 1.5),
        ("common literal, default limit", ["function"], 1.5),
    ]:
        commands = [[*GREP, *arguments], ["rg", "-c", *arguments, home / ".codex"]]
        ours, peer = medians(commands, env, options.runs, cpu_seconds if options.cpu else seconds)
        print_ratio(name, ours, "`rg -c`", peer, target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the home is built and kept")
    parser.add_argument("transcripts", type=Path, help="real Claude Code transcripts to build from")
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    use_two_cores()
    main(parser.parse_args())

"""Build a large Claude Code home out of a few real transcripts.

Each file strings seed transcripts together, with fresh ids and times, until it reaches a size drawn
from a long-tailed distribution. Rare words and skill uses are planted at known rates.
"""

import json
import os
import random
import re
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

from agentctl.runtimes.claude.records import events

RARE = ("quokkaflux", "zephyrgate", "marmotwire")
RARE_HITS = 12
SKILLS = 100
FILES_PER_GB = 2500
DAYS = 100
GB = 10**9

UUID = re.compile(rb"(?<=[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-)[0-9a-f]{12}")
API_ID = re.compile(rb"(?:(?<=toolu_)|(?<=msg_)|(?<=req_))[0-9A-Za-z]{12}")
SESSION = re.compile(rb'(?<="sessionId":")[^"]+')
TIME = re.compile(rb'(?<="timestamp":")[^"]+')


def load_seeds(folder):
    """Main-session transcripts, with marks where the fresh values go."""
    seeds = []
    for path in sorted(Path(folder).rglob("*.jsonl")):
        if path.name.startswith("agent-") or not path.stat().st_size:
            continue
        data = TIME.sub(b"\1", SESSION.sub(b"\2", path.read_bytes().rstrip(b"\n") + b"\n"))
        # The first part of a uuid stays, so ids still differ within one copy.
        data = API_ID.sub(b"\3", UUID.sub(b"\3", data))
        seeds.append(data)
    if not seeds:
        raise SystemExit(f"no Claude Code transcripts under {folder}")
    return seeds


def common_word(seeds, gigabytes, hits):
    """Of the words that just over `hits` replies will hold, the median by bytes of lines."""
    lines = [line for seed in seeds for line in seed.splitlines()]
    copies = gigabytes * GB / sum(map(len, seeds))
    replies = [
        " ".join(text for _, text in event.parts)
        for line in lines
        for event in events(re.sub(rb"[\1\2\3]", b"0", line))
        if event.role == "assistant"
    ]
    words = {word for reply in replies for word in re.findall(r"\b[a-z]{6,}\b", reply)}
    counts = {word: sum(word in reply for reply in replies) * copies for word in words}
    fewest = min(count for count in counts.values() if count >= hits)
    nearest = sorted(word for word in words if counts[word] == fewest)
    nearest.sort(key=lambda word: sum(len(line) for line in lines if word.encode() in line))
    return nearest[len(nearest) // 2]


def iso(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def record(rng, session, moment, kind, **fields):
    line = {
        "type": kind,
        **fields,
        "uuid": str(uuid.UUID(int=rng.getrandbits(128))),
        "timestamp": iso(moment),
        "sessionId": session,
        "cwd": "/srv/app",
        "entrypoint": "cli",
    }
    return json.dumps(line, separators=(",", ":")).encode() + b"\n"


def planted(rng, session, moment, words):
    """What every current session holds (a skill listing), then this file's share of the words."""

    def message(role, block):
        return record(rng, session, moment, role, message={"role": role, "content": [block]})

    listing = "\n".join(f"- skill-{n:03}: Use when task {n} comes up." for n in range(SKILLS))
    attachment = {"type": "skill_listing", "content": listing}
    lines = [record(rng, session, moment, "attachment", attachment=attachment)]
    for word in words:
        text = f"The retry is safe because of the {word} key. " + "It is checked on write. " * 20
        lines.append(message("assistant", {"type": "text", "text": text}))
    if rng.random() < 0.2:
        call = f"toolu_{rng.getrandbits(96):024x}"
        skill = {"skill": f"skill-{rng.randrange(SKILLS):03}"}
        lines.append(
            message("assistant", {"type": "tool_use", "id": call, "name": "Skill", "input": skill})
        )
        lines.append(
            message("user", {"type": "tool_result", "tool_use_id": call, "content": "Launching"})
        )
    return b"".join(lines)


def write_transcript(path, rng, seeds, size, ended, words):
    session = path.stem
    plant_at = size * rng.random()
    with path.open("wb") as file:
        while file.tell() < size:
            moment = ended - 600 * (1 - file.tell() / size)
            file.write(
                rng.choice(seeds)
                .replace(b"\1", iso(moment).encode())
                .replace(b"\2", session.encode())
                .replace(b"\3", b"%012x" % rng.getrandbits(48))
            )
            if plant_at <= file.tell():
                file.write(planted(rng, session, moment, words))
                plant_at = float("inf")
    os.utime(path, (ended, ended))


def build(home, seeds, gigabytes, files=None):
    """Write about `gigabytes` of transcripts; one file in a hundred is from the last day."""
    rng = random.Random(7)
    files = files or max(1, round(gigabytes * FILES_PER_GB))
    weights = [rng.lognormvariate(0, 1.2) for _ in range(files)]
    overshoot = sum(len(seed) ** 2 for seed in seeds) / sum(map(len, seeds)) / 2
    scale = (gigabytes * GB - files * (overshoot + 6000)) / sum(weights)
    words = [[] for _ in range(files)]
    for word in RARE * RARE_HITS:
        rng.choice(words).append(word)
    now = time.time()
    for number, weight in enumerate(weights):
        folder = home / ".claude/projects" / f"-srv-project-{number % 60}"
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{uuid.UUID(int=rng.getrandbits(128))}.jsonl"
        ended = now - DAYS * 86400 * number / files
        write_transcript(path, rng, seeds, weight * scale, ended, words[number])
    for number in range(SKILLS):
        folder = home / f".claude/skills/skill-{number:03}"
        folder.mkdir(parents=True)
        (folder / "SKILL.md").write_text(
            f"---\nname: {folder.name}\ndescription: Use when task {number} comes up.\n---\n"
        )

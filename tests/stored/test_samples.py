"""That nothing is stored without a sample, or without a version."""

import ast
import json
import re

from tests.stored.samples import STORED
from tests.support.sandbox import REPO

PLACES = {"state_dir": "home/.local/state/agentctl", "user_config_dir": "home/.config/agentctl"}
# Locks and markers, folders that each model call makes anew, and git's own format.
NEVER_READ_BACK = {
    "locks",
    "reviewing",
    "hook-night-v1",
    "early-night-v1",
    "totals-v1",
    "empty",
    "codex-call-v1",
    "copilot-call",
    "opencode-call",
    "patches",
    "recall.new",
}


def nodes():
    for path in [*(REPO / "agentctl").rglob("*.py"), *(REPO / "proxy").rglob("*.py")]:
        yield from ast.walk(ast.parse(path.read_bytes()))


def called(node):
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else None


def is_sampled(place):
    return any(STORED.glob(f"*/**/{place}"))


def test_each_journal_file_and_each_place_in_a_home_has_a_sample():
    topics, places = set(), set()
    for node in nodes():
        if called(node) == "journal":
            topics.add(ast.literal_eval(node.args[1]))
        elif isinstance(node, ast.BinOp) and called(node.left) in PLACES:
            name = getattr(node.right, "value", None)
            if isinstance(name, str) and name not in NEVER_READ_BACK:
                places.add(f"{PLACES[called(node.left)]}/{name}")
    assert {"diary", "forgotten-events"} <= topics
    assert "home/.config/agentctl/jobs.json" in places
    places |= {f"{PLACES['state_dir']}/journal/{topic}.jsonl" for topic in topics}

    assert [it for it in sorted(places) if not is_sampled(it)] == [], "see CONTRIBUTING.md"


def test_each_sample_says_its_version():
    marks = {
        "journal/*.jsonl": r'(\{"schema":\d+,.*\n)+\Z',
        "audit.jsonl": r'(\{"schema":\d+,.*\n)+\Z',
        "turn-review-candidates.jsonl": r'(\{"schema":\d+,.*\n)+\Z',
        "tasks.jsonl": r'\{"schema": ?\d+,',
        "*.yaml": r"(#.*\n)*schema: \d+\n",
        "env": r"(#.*\n)*AGENTCTL_SCHEMA=\d+\n",
        "add-migration/SKILL.md": r'---\n(.+\n)*  agentctl_schema: "\d+"\n',
        "append-only.md": r'---\n(.+\n)*  agentctl_schema: "\d+"\n',
        "AGENTS.md": r"<!-- agentctl:begin v\d+",
        "memories/MEMORY.md": r"(.*\n)*\[agentctl v\d+ ",
        "recall.sql": r"(.*\n)*?INSERT INTO agentctl.about VALUES \(\d+,",
    }
    for pattern, mark in marks.items():
        assert (paths := list(STORED.rglob(pattern))), pattern
        assert [it for it in paths if not re.match(mark, it.read_text())] == []
    assert (paths := list(STORED.glob("**/home/.*/**/agentctl/**/*.json")))
    assert [it for it in paths if "schema" not in json.loads(it.read_text())] == []
    # SQLite's header has `user_version` here.
    assert all(any(it.read_bytes()[60:64]) for it in STORED.rglob("recall.db"))

"""What a later release stored is named as such. It is never rewritten, aged or taken for empty."""

import json
import os
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.stored.samples import JOURNALS, STORED, restore
from tests.support.dreaming import memory_reply
from tests.support.learning import ScriptedModel, add_candidate
from tests.support.postgres import Cluster, sql
from tests.support.transcripts import PROJECT, ago, user, write_claude

STATE, CONFIG = "home/.local/state/agentctl", "home/.config/agentctl"
RUN = f"{STATE}/think/runs/t-b4c3b229"
PAUSES = f"{STATE}/pauses.json"
COPIES = f"{STATE}/library.json"
JOB_RUNS = f"{STATE}/job-runs/triage.jsonl"
LIBRARY = "etc/library/release-notes.json"
CURRENT = json.loads((STORED / "0.2.0" / LIBRARY).read_text())["current"]
IDLE_SKILL = "home/.claude/skills/rotate-keys/SKILL.md"
DREAM, DOCTOR = "dream run self", "doctor self"
APPLY, REMOVE = "apply self", "apply self --remove"
SAYS_SO = re.compile(r"its schema is 2, and this (one|agentctl) reads (up to )?1")

# Each file, and commands that must say that they cannot read it.
FORMATS = {
    "etc/agents/keeper.yaml": ["agents get keeper", "agents set keeper model opus", "mem keeper"],
    "etc/hosts/lab.yaml": ["hosts list"],
    "etc/host.yaml": ["hosts list"],
    LIBRARY: ["library list", "library remove release-notes", "library update release-notes"],
    f"etc/library/content/release-notes/{CURRENT}.json": ["library list"],
    "etc/audit.jsonl": ["audit"],
    "etc/history/changes.jsonl": ["agents history"],
    "etc/history/seen.json": ["agents history", "agents set keeper model opus"],
    "etc/history/pending.json": ["agents set keeper model opus", "agents rollback keeper"],
    "etc/leftovers.json": ["agents list", "diff keeper"],
    "manifest.yaml": ["apply --dry-run -f ../manifest.yaml"],
    "tasks.jsonl": ["dream tasks self --import ../tasks.jsonl --reviewed"],
    f"{CONFIG}/self.yaml": ["agents get self", "agents set self model opus", APPLY],
    f"{CONFIG}/env": [DREAM, "cron run triage", DOCTOR, "diff self", APPLY, REMOVE],
    f"{CONFIG}/jobs.json": [DREAM, "cron run triage", DOCTOR, APPLY, REMOVE],
    f"{STATE}/applied.json": [DOCTOR, APPLY, REMOVE],
    COPIES: [DREAM, "skills self", "mem self", "curate archive self rotate-keys", REMOVE],
    PAUSES: [DREAM, DOCTOR, "status self", "unpause self"],
    JOB_RUNS: ["jobs self", "status self", DOCTOR],
    f"{STATE}/recall.db": ["recall self migration", "index update self"],
    f"{RUN}/meta.json": ["think list self", "think show self t-b4c3b229"],
    f"{RUN}/exploration_tree.json": ["think show self t-b4c3b229"],
    f"{RUN}/insights.json": ["think show self t-b4c3b229"],
    f"{RUN}/failures.json": ["think show self t-b4c3b229"],
    f"{RUN}/pending_questions.json": ["think show self t-b4c3b229"],
    "home/.cache/agentctl/turn-review-candidates.jsonl": ["candidates self", DOCTOR],
    IDLE_SKILL: [DREAM, "curate archive self rotate-keys", "curate rollback self rotate-keys"],
    f"home/{PROJECT}/memory/append-only.md": ["curate archive self append-only"],
    "home/.pi/agent/AGENTS.md": ["curate archive self pi-note", "curate restore self pi-note"],
    "home/.hermes/memories/MEMORY.md": [
        "curate restore self hermes-note",
        "curate withdraw self --session private",
    ],
    **{f"{STATE}/journal/{it.name}": [DOCTOR] for it in STORED.glob(f"**/{STATE}/journal/*")},
    f"{STATE}/journal/changes.jsonl": [DOCTOR, "skills self", "curate archive self rotate-keys"],
    f"{STATE}/journal/skills.jsonl": [DOCTOR, "skills self", DREAM],
    f"{STATE}/journal/usage-2026-12.jsonl": [DOCTOR, "usage self"],
    f"{STATE}/journal/forgotten.jsonl": [DOCTOR, "index update self"],
}


@pytest.fixture
def old(box):
    """With a skill that the next dream-cycle would archive."""
    restore(STORED / "0.1.0", box)
    for added in (PAUSES, COPIES, JOB_RUNS):
        box.write(box.root / added, (STORED / "0.2.0" / added).read_text())
    for path in (*JOURNALS.iterdir(), STORED / f"0.2.0/claude/{STATE}/journal/project-days.jsonl"):
        box.write(box.root / STATE / "journal" / path.name, path.read_text())
    shutil.copytree(STORED / "0.2.0/etc/library", box.root / "etc/library")
    box.env |= {"DREAM_STALE_DAYS": "1", "DREAM_ARCHIVE_DAYS": "2", "DREAM_LOOKBACK_HOURS": "0"}
    # The sample's names hosts, which `apply -f` would call.
    box.write(box.root / "manifest.yaml", "schema: 1\nagents: {}\n")
    os.utime(box.root / IDLE_SKILL, (0, 0))
    for days in (3, 2, 1):
        write_claude(box, user("Hello.", timestamp=ago(days=days)), session=f"ago-{days}")
    ScriptedModel(box).script("compose", {"action": "needs_review", "reason": "Unsure."})
    return box


def make_newer(path):
    """Version 2, and where the format allows, of a shape that version 1 does not have."""
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 2")
        return
    was, text = path.stat(), path.read_text()
    if path.suffix == ".json":
        text = json.dumps({"schema": 2, "reshaped": {}})
    elif path.suffix == ".jsonl":
        text = '{"schema":2,"at":{"epoch":0}}\n' + text
    else:
        marks = r'(^schema: |AGENTCTL_SCHEMA=|agentctl_schema: "|agentctl(?::begin)? v)1'
        text, count = re.subn(marks, r"\g<1>2", text, flags=re.MULTILINE)
        assert count == 1
    path.write_text(text)
    os.utime(path, (was.st_atime, was.st_mtime))


def without_a_runtime(box):
    """So that every runtime in the home is looked at."""
    box.run("agents", "unset", "self", "runtime").check_returncode()


@pytest.mark.parametrize("place", FORMATS)
def test_a_newer_version_is_named_and_left_as_it_is(old, place):
    if place.startswith(("home/.pi", "home/.hermes")):
        without_a_runtime(old)
    if place.startswith(("etc/history", "etc/leftovers")):
        old.write(old.root / place, (STORED / "0.2.0" / place).read_text())
    make_newer(path := old.root / place)
    stored = path.read_bytes()

    for command in FORMATS[place]:
        done = old.run(*command.split())
        said = done.stdout + done.stderr
        assert SAYS_SO.search(said) and path.name in said, (command, said)
        assert "damaged" not in said

    now = path.read_bytes()
    assert now.startswith(stored) if path.suffix == ".jsonl" else now == stored
    assert (old.root / IDLE_SKILL).exists()


def test_the_idle_skill_is_archived_when_nothing_is_newer(old):
    old.run(*DREAM.split())
    assert not (old.root / IDLE_SKILL).exists()


def test_what_a_newer_line_forgot_stays_out_of_a_new_index(old):
    (old.root / STATE / "recall.db").unlink()
    (old.root / STATE / "journal/forgotten-events.jsonl").unlink()
    path = old.root / STATE / "journal/forgotten.jsonl"
    path.write_text(path.read_text().replace('"schema":1', '"schema":2'))

    done = old.run("recall", "self", "quince")

    assert done.returncode and SAYS_SO.search(done.stderr) and "safe" not in done.stdout


def test_no_memory_is_added_to_a_newer_block(old):
    without_a_runtime(old)
    make_newer(path := old.home / ".pi/agent/AGENTS.md")
    stored = path.read_bytes()
    add_candidate(old, "c-more", kind="memory", runtime="pi", session_id="pi-1", title="Tabs")
    ScriptedModel(old).script("compose", memory_reply("tabs", body="Indent with tabs."))

    old.run(*DREAM.split())

    [row] = [it for it in old.items("candidates") if it["id"] == "c-more"]
    assert SAYS_SO.search(row["reason"]) and path.read_bytes() == stored


def test_newer_tables_in_postgresql_are_not_written(old):
    with closing(Cluster()) as cluster:
        sql(url := cluster.new_database("stored"), (old.root / "recall.sql").read_text())
        sql(url, "UPDATE agentctl.about SET version = 2; DELETE FROM agentctl.messages")
        old.write(".config/agentctl/recall.url", url).chmod(0o600)

        done = old.run("index", "update", "self")

        assert done.returncode and "version 2 of its tables" in done.stderr
        assert sql(url, "SELECT count(*) FROM agentctl.messages") == [(0,)]

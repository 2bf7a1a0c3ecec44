"""What each release stored still opens, and means the same. Fix the product, never the sample."""

import json
import shutil
from typing import NamedTuple

import pytest
import time_machine

from agentctl.apply import crontab
from agentctl.core.problems import Problems
from agentctl.learn.palace.drawers import waiting_sessions
from agentctl.learn.review.unreviewed import unreviewed_work
from agentctl.recall.roles import grant
from agentctl.recall.settings import keep_url
from agentctl.store.journal.diary import palace_log
from agentctl.store.journal.skill_states import watch_log
from agentctl.store.journal.verdicts import trial_log
from agentctl.store.ledger.files import Ledger
from agentctl.store.ledger.manifest import manifest_changes, read_manifest
from agentctl.store.thinking import hook_log
from agentctl.think import inject
from tests.stored.samples import STORED, restore
from tests.support.learning import learner_of
from tests.support.postgres import Cluster, sql
from tests.support.system import require_root_and
from tests.support.transcripts import PROJECT, SESSION, write_claude
from tests.support.work import failure, write_sessions

STATE = ".local/state/agentctl"
SAID = "No, never edit an applied migration. Add a new one."


class Release(NamedTuple):
    """What differs between the samples, as it stands in their files."""

    name: str
    that_night: str
    fingerprint: str
    candidates: int
    tuned: str
    mined: str
    thinking: str
    last_review: str
    watched_since: str
    # Of the second night, and the calls and tokens of that day.
    tokens: int
    spent: tuple[int, int]
    # The agents that were changed after the manifest was applied.
    changed: tuple[str, ...] = ()
    library_skills: tuple[str, ...] = ()


RELEASES = (
    Release(
        name="0.1.0",
        that_night="2026-12-25T22:00:00+00:00",
        fingerprint="SHA256:HobQK7ibTE1dy16x+wOL/imMONipv5s14NPSdXjDIok",
        candidates=11,
        tuned="c-5c99f33ab1",
        mined="c-21c456dc18f",
        thinking="t-b4c3b229",
        last_review="2026-12-25T21:39:37.659Z",
        watched_since="2026-11-10T21:39:26.155Z",
        tokens=2535,
        spent=(15, 50036),
    ),
    Release(
        name="0.2.0",
        that_night="2026-12-31T22:30:00+00:00",
        fingerprint="SHA256:634UoSr46/D0F1WoENBS093qlgPUJPDLpdlw4DuotzI",
        candidates=9,
        tuned="c-e9db72cf62",
        mined="c-21c456dc18f-3e82",
        thinking="t-0e86c365",
        last_review="2026-12-31T21:15:41.649Z",
        watched_since="2026-11-16T21:15:22.910Z",
        tokens=1473,
        spent=(14, 32520),
        changed=("grace", "scout"),
        library_skills=("ship-it",),
    ),
)


@pytest.fixture(params=RELEASES, ids=lambda it: it.name)
def release(request):
    return request.param


@pytest.fixture
def old(box, release):
    return restore(STORED / release.name, box)


def run(box, *words):
    done = box.run(*words)
    assert done.returncode == 0, (done.stdout, done.stderr)
    return done.json()


def items(box, *words):
    document = run(box, *words)
    # The home also has a session of pi, which its entry leaves out.
    assert {it["code"] for it in document.get("warnings", ())} <= {"unread_history"}
    return document["items"]


def by(key, rows, *fields):
    return {row[key]: tuple(row.get(field) for field in fields) for row in rows}


def entries(log):
    found = list(log.read(problems := Problems("self")))
    assert (problems.errors, problems.warnings) == ([], [])
    return found


def test_the_ledger_the_hosts_and_the_manifest(old, release):
    for agent in release.changed:
        run(old, "agents", "rollback", agent)
    assert by("agent", items(old, "agents", "list"), "runtime", "host", "admin", "model") == {
        "ada": ("claude", "build-1", False, None),
        "grace": ("claude", "build-1", False, None),
        "keeper": ("claude", None, True, None),
        "scout": ("pi", "lab", False, "anthropic/claude-haiku-4-5"),
        "self": ("claude", None, False, "claude-sonnet-4-6"),
    }
    hosts = items(old, "hosts", "list", "--offline")
    assert by("name", hosts, "role", "address", "transport") == {
        "build-1": ("host", "build-1.example.com", "paramiko"),
        "lab": ("host", "lab.example.com", "openssh"),
        "office": ("peer", None, None),
    }
    assert hosts[0]["fingerprint"] == release.fingerprint
    # `apply -f` would call the hosts.
    manifest = read_manifest(old.root / "manifest.yaml")
    assert len(manifest.agents) == 4
    assert manifest_changes(Ledger(), manifest, prune=True) == []


def test_a_peers_key(old):
    require_root_and()
    changes = run(old, "hosts", "revoke", "office")["changes"]
    assert changes == ["'office' is a peer no more", "removed the key of 'office'"]


def test_the_audit_log(old):
    reads = items(old, "audit", "--kind", "read")
    assert by("caller", reads, "decision", "uid", "agents", "options") == {
        "keeper": ("allowed", 1001, ["ada"], {"pattern": "deploy"}),
        "scout": ("denied", 1002, ["ada"], {"pattern": "deploy"}),
    }


def test_the_job_its_environment_and_its_lane(old):
    old.write("runtime", '#!/bin/sh\necho "$(cat) $AGENTCTL_REVIEW_EVERY"\n').chmod(0o755)
    [session] = items(old, "sessions", "self", "list", "--lane", "cron")
    done = run(old, "cron", "run", "triage")

    assert session["title"] == "Triage the builds."
    assert (done["output"], done["model"]) == ("Triage the builds. 2", "claude-sonnet-4-6")


def test_what_apply_put_in_is_taken_out(old):
    run(old, "apply", "self", "--remove")

    settings = json.loads((old.home / ".claude/settings.json").read_text())
    assert settings == {"model": "opus", "theme": "dark"}
    assert crontab.with_lines((old.root / "crontab").read_bytes(), []) == b"@daily backup\n"


def test_candidates_and_their_verdicts(old, release):
    shutil.rmtree(old.home / ".cache")
    rows = by("id", items(old, "candidates", "self"), "status", "source", "count")

    assert len(rows) == release.candidates
    assert rows["c-add-migration"] == ("composed", "review", 1)
    assert rows["c-no"] == ("rejected", "review", 1)
    assert rows[release.tuned] == ("staged", "tune", 1)
    assert rows[release.mined] == ("pending", "mined", 3)


def test_the_candidates_file_alone(old):
    shutil.rmtree(old.home / STATE)
    assert by("id", items(old, "candidates", "self"), "title")["c-no"] == ("Narrow",)


def test_skills_their_versions_and_the_archive(old, release):
    shutil.rmtree(old.home / PROJECT)
    skill = old.home / ".claude/skills/add-migration/SKILL.md"
    before = skill.read_bytes()

    run(old, "curate", "restore", "self", "seed-data")
    run(old, "curate", "adopt", "self", release.tuned)
    assert "End each answer with a Rollback section." in skill.read_text()
    run(old, "curate", "rollback", "self", "add-migration")

    assert skill.read_bytes() == before
    skills = items(old, "skills", "self", "--usage")
    copies = [it for it in skills if it.get("library_version")]
    assert tuple(it["name"] for it in copies) == release.library_skills
    skills = [it for it in skills if it not in copies]
    assert by("name", skills, "created_by", "state", "pinned", "uses") == {
        "add-migration": ("agent", "active", True, 1),
        "rotate-keys": ("agent", "active", False, 0),
        "seed-data": ("agent", "active", False, 0),
    }


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("append-only", []),
        ("pi-note", []),
        ("hermes-note", ["The ledger checkout is at /home/ada/ledger."]),
    ],
)
def test_each_form_of_memory_is_still_ours_to_take_out(old, name, left):
    run(old, "agents", "unset", "self", "runtime")
    before = {it["path"] for it in old.items("mem", grep="Add a new one instead")}

    run(old, "curate", "archive", "self", name)

    [path] = before - {it["path"] for it in old.items("mem", grep="Add a new one instead")}
    rest = [it["body"].splitlines()[-1] for it in old.items("mem") if it["path"] == path]
    assert (len(before), rest) == (3, left)


def test_the_diary_reviews_and_spend(old, release):
    nights = items(old, "dream", "log", "self")
    with time_machine.travel(release.that_night):
        [status] = old.items("status", since="2026-01-01")
        unreviewed = unreviewed_work(learner_of(old), "claude")

    assert len(nights) == 8
    assert (nights[1]["summary"], nights[1]["tokens"]) == (
        "no new skills needed, 1 rejected",
        release.tokens,
    )
    assert status["last_review"] == release.last_review
    assert (status["budget"]["calls"], status["budget"]["tokens"]) == release.spent
    assert unreviewed and SAID not in str(unreviewed)


def test_a_gap_goes_on_counting(old):
    shutil.rmtree(old.home / PROJECT)
    write_sessions(old, 1, failure, first=3)
    done = run(old, "dream", "run", "self", "--dry-run", "--since", "1d")
    assert "failure in 4 sessions" in json.dumps(done["outcomes"])


def test_tasks_imported_and_exported(old):
    imported = items(old, "dream", "tasks", "self")
    file = old.root / "tasks.jsonl"
    refused = old.run("dream", "tasks", "self", "--import", file)
    file.write_text(file.read_text().replace('"reviewed": false', '"reviewed": true'))
    (old.home / STATE / "journal/tasks.jsonl").unlink()
    run(old, "dream", "tasks", "self", "--import", file)

    assert (refused.returncode, "review" in refused.stderr) == (2, True)
    for tasks in (imported, items(old, "dream", "tasks", "self")):
        check = {"op": "section_present", "arg": "Rollback"}
        assert by("task_id", tasks, "task", "skill", "judge")["19"] == (
            "Add column 19.",
            "add-migration",
            {"kind": "rule", "checks": [check]},
        )


def test_a_run_of_thinking_and_its_unread_insights(old, release):
    shown = run(old, "think", "show", "self", release.thinking)["items"][0]
    with time_machine.travel(release.that_night):
        told = inject.reply("claude", "prompt", SESSION, "The invoice backfill deadlocks.")

    assert (shown["status"], shown["stop"], shown["tokens"]) == ("done", "confident", 1766)
    assert shown["thoughts"][-1]["confidence"] == 0.9
    assert "Which job runs first?" in json.dumps(shown["pending_questions"])
    assert b"The two jobs lock invoices in opposite orders." in told


def test_the_journals_that_no_command_prints(old, release):
    [trial], [note] = entries(trial_log(old.home)), entries(hook_log(old.home))
    filed, watch = entries(palace_log(old.home)), entries(watch_log(old.home))[-1]

    assert (trial.result, trial.scores.p, len(trial.held_out)) == ("passed", 2**-10, 10)
    assert (note.moment, note.session_id) == ("prompt", SESSION)
    assert (watch.runtime, watch.since) == ("claude", release.watched_since)
    # One was withdrawn, and the other is not of the entry's runtime: only they were not filed.
    waiting = waiting_sessions(learner_of(old), "2026-12-01T00:00:00.000Z", filed, set())
    assert [it.session_id for it in waiting] == ["mistaken", "pi-1"]


def test_recall_outlives_the_transcripts(old):
    shutil.rmtree(old.home / PROJECT)
    assert SAID in [it["text"] for it in items(old, "recall", "self", "migrations")]


def test_what_was_forgotten_or_withdrawn_stays_out_of_a_new_index(old):
    (old.home / STATE / "recall.db").unlink()
    write_claude(old, (old.home / PROJECT / "private.jsonl").read_bytes(), session="its-fork")
    (old.home / PROJECT / "private.jsonl").unlink()

    found = items(old, "recall", "self", "quince medlar triage")

    assert [it["text"] for it in found] == ["Triage the builds."]


def test_recall_in_postgresql(old):
    shutil.rmtree(old.home / PROJECT)
    (old.home / STATE / "recall.db").unlink()
    cluster = Cluster()
    try:
        sql(admin_url := cluster.new_database("stored"), (old.root / "recall.sql").read_text())
        keep_url(old.home / ".config/agentctl/recall.url", grant(admin_url, "ada"))

        assert SAID in [it["text"] for it in items(old, "recall", "self", "migrations")]
    finally:
        cluster.close()

"""Has this release write a sample of all that it stores, with a scripted model.

    sudo unshare --mount --net .venv/bin/python -m tests.stored.record tests/fixtures/stored/NAME

It works in a /srv of its own, so that the sample names no path of the machine that made it.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import time_machine
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from agentctl.admin.editor import Editor
from agentctl.admin.hosts import accept
from agentctl.apply import crontab
from agentctl.core.times import now
from agentctl.fleet import audit
from agentctl.fleet.access import Caller
from agentctl.fleet.ssh.keys import PublicKey, pin
from agentctl.learn import hook
from agentctl.recall.roles import grant
from agentctl.recall.settings import keep_url
from agentctl.runtimes.eve import data_folder
from agentctl.store.ledger.files import file_of
from agentctl.store.ledger.history import Edit, Record
from agentctl.store.ledger.manifest import manifest_changes, read_manifest
from agentctl.store.library.records import Records
from agentctl.think import hook as think_hook
from agentctl.verbs.table import make_query
from tests.stored.other_homes import applied, fire, record_other_homes, run
from tests.stored.samples import RECORDED_IN
from tests.support import copies
from tests.support.dreaming import ANCHOR, Night, memory_reply
from tests.support.eve import OWNER, Eve
from tests.support.learning import when
from tests.support.model_server import ModelServer, ToolCall
from tests.support.postgres import Cluster
from tests.support.runtimes import BIN, FOLDER, only_loopback
from tests.support.sandbox import REPO, Sandbox
from tests.support.stores import fill_hermes
from tests.support.thinking import QUESTION, script_run
from tests.support.transcripts import (
    SESSION,
    call,
    pi_entry,
    result,
    used,
    user,
    write_claude,
    write_pi,
)
from tests.support.work import failure, write_sessions

RULE = "End each answer with a Rollback section."
INSTALLED = {sys.prefix: "/opt/agentctl", str(REPO): "/opt/agentctl/lib/site-packages"}
# Locks, and what belongs to other programs.
LEFT_OUT = ("locks", "*lock", "*.live", "empty", "chroma", "Microsoft", "*mempalace", "runtime")


def lessons(night):
    box = night.box
    with time_machine.travel(datetime.now(UTC) - timedelta(days=45)):
        night.learn("rotate-keys")
        write_claude(box, user("An old chat.", timestamp=now()), session="old")
    for name in ("add-migration", "seed-data"):
        night.learn(name, description=f"Does the {name} chore. Use when asked to {name}.")
    night.compose(memory_reply(), id="c-note", kind="memory", title="Append only")
    write_pi(box, pi_entry("user", f"No, {ANCHOR}."), session="pi-1")
    about = {"kind": "memory", "runtime": "pi", "session_id": "pi-1"}
    night.compose(memory_reply("pi-note"), id="c-block", title="A note for pi", **about)
    fill_hermes(box)
    [said, *_] = [
        it for it in box.items("sessions.grep", pattern=".{20}", role="user")
        if it["runtime"] == "hermes"
    ]  # fmt: skip
    about = {"kind": "memory", "runtime": "hermes", "session_id": said["session_id"]}
    reply = memory_reply("hermes-note")
    night.compose(reply, id="c-entry", title="For Hermes", anchor=said["text"][:60], **about)
    for path in (box.home / ".hermes").glob("state.db*"):
        path.unlink()
    night.compose({"action": "reject", "reason": "Too narrow."}, id="c-no", title="Narrow")
    run(box, "curate", "pin", "self", "add-migration")
    run(box, "curate", "archive", "self", "seed-data")
    used = call("s1", "Skill", {"skill": "add-migration"}), result("s1", "Launching skill")
    write_claude(box, user("Add a column."), *used, session="used")


def tuning(night):
    box = night.box
    judge = {"kind": "rule", "checks": [{"op": "section_present", "arg": "Rollback"}]}
    tasks = [{"task_id": n, "task": f"Add column {n}.", "judge": judge} for n in range(20)]
    mine = box.write(box.root / "tmp/t", "\n".join(map(json.dumps, [{"reviewed": True}, *tasks])))
    run(box, "dream", "tasks", "self", "--import", mine, "--for", "add-migration")
    run(box, "dream", "tasks", "self", "--export", box.root / "tasks.jsonl")
    night.model.script("replay", when(RULE, "Do it.\n## Rollback\nUndo it.", "Do it."))
    night.model.script("reflect", {"edits": [{"old": "", "new": RULE}]})
    run(box, "dream", "tune", "self", "add-migration", "--tasks", mine)


def settings(box):
    box.write(".claude/settings.json", '{\n  "model": "opus",\n  "theme": "dark"\n}\n')
    box.write("runtime", "#!/bin/sh\necho Done.\n").chmod(0o755)
    entry = {
        "runtime": "claude",
        "runtime_command": "~/runtime",
        "model": "claude-sonnet-4-6",
        "review_every": "2",
        "recall_days": "36500",
        "think_auto": "true",
        "think_verbose": "true",
        "crons.triage": '{schedule: "0 6 * * *", prompt: "Triage the builds."}',
    }
    applied(box, entry)
    session = run(box, "cron", "run", "triage")["session_id"]
    write_claude(box, user("Triage the builds."), session=session)
    line = crontab.line("0 6 * * *", {}, ["/usr/bin/agentctl", "cron", "run", "triage"], ">&-")
    box.write(box.root / "crontab", crontab.with_lines(b"@daily backup\n", [line]))


def hooks(night):
    box = night.box
    idea = {"kind": "skill", "title": "Check the order", "idea": "Check it.", "anchor": ANCHOR}
    night.model.script("review", {"candidates": [idea]})
    for _ in range(3):
        fire(box, hook, session_id=SESSION)
    script_run(night.model)
    run(box, "think", "start", "self", QUESTION, "--wait")
    prompt = "Redesign the flaky production cache, and compare its latency."
    fire(box, think_hook, "prompt", "prompt", session_id=SESSION, prompt=prompt)


def last_night(night):
    box = night.box
    write_sessions(box, 3, failure)
    write_claude(box, user("The quince password is in the safe."), session="private")
    write_claude(box, user("Always deploy the medlar on Fridays."), session="mistaken")
    write_claude(box, used("msg_1", 10, 20), session="paid")
    run(box, "index", "update", "self")
    run(box, "index", "forget", "self", "private")
    run(box, "curate", "withdraw", "self", "--session", "mistaken")
    run(box, "pause", "self", "--reason", "Checking")
    run(box, "unpause", "self")
    (models := box.home / ".cache/chroma/onnx_models").mkdir(parents=True)
    (models / "all-MiniLM-L6-v2").symlink_to(FOLDER / "mempalace/model")
    palace = {"DREAM_MEMPALACE": "true", "DREAM_MEMPALACE_COMMAND": str(BIN / "mempalace-mcp")}
    box.env |= palace | {"DREAM_MAX_NEW_SKILLS": "0"}
    night.model.script("compose", {"action": "needs_review", "reason": "Unsure."})
    assert run(box, "dream", "run", "self", "--if-due")
    assert run(box, "dream", "run", "self")["warnings"] == []


def postgres(box):
    cluster = Cluster()
    try:
        admin_url = cluster.new_database("stored")
        path = box.home / ".config/agentctl/recall.url"
        keep_url(path, grant(admin_url, "ada"))
        run(box, "index", "update", "self")
        dump = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", admin_url]
        lines = subprocess.check_output(dump, text=True).splitlines(keepends=True)
        box.write(box.root / "recall.sql", "".join(it for it in lines if it[0] != "\\"))
        keep_url(path, None)
    finally:
        cluster.close()


def fleet(box):
    shutil.copy(REPO / "manifests/three-hosts.yaml", manifest := box.root / "manifest.yaml")
    with (ledger := Editor("apply.manifest")).locked():
        ledger.put_this_host(ledger.this_host().updated(name="control", peers=["office"]))
        changes = manifest_changes(ledger, read_manifest(manifest), False)
        ledger.put({file_of(each.kind, each.name): each.after for each in changes})
    formats = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    key = PublicKey.parse(Ed25519PrivateKey.generate().public_key().public_bytes(*formats).decode())
    pin(ledger.folder, ledger.host_names()[0], key)
    del os.environ["AGENTCTL_SOCKET"]
    line = f'restrict,command="{accept._forced_command("office")}" {key}'
    accept._write_keys(ledger.folder, [line])
    query = make_query("sessions.grep", {"pattern": "deploy"})
    audit.record("allowed", Caller(1001, "keeper"), "agentctl", query, ["ada"])
    audit.record("denied", Caller(1002, "scout"), "agentctl", query, ["ada"], "not an admin")


def history(box):
    """An edit by hand, a removal that leaves a place to clean, and a change that was cut short."""
    box.write(path := box.root / "etc/agents/scout.yaml", f"{path.read_text()}review_every: 5\n")
    with (ledger := Editor("agents.remove")).locked():
        ledger.put_agent("grace", None)
    before = ledger.text(file := "agents/ada")
    edit = Edit(file=file, before=before, after=f"{before}model: big\n")
    change = next(ledger.history().whole()).change + 1
    ledger.history().begin(
        Record(change=change, cause="command", person="root", command="agents.set", edits=(edit,))
    )


def library(box):
    """An entry with an earlier version, a current one and a canary."""
    folder = shutil.copytree(REPO / "manifests/skills/release-notes", box.workspace / "notes")
    run(box, "library", "add", folder)
    box.write(folder / "scripts/last-tag.sh", "#!/bin/sh\ngit describe --tags\n").chmod(0o755)
    run(box, "library", "update", "release-notes")
    box.write(folder / "style.md", "Use the past tense.\n")
    run(box, "library", "update", "release-notes", "--canary", "1")
    Records().put_withdrawn("mistaken")
    copies.give(box, copies.skill(more={"notes.txt": b"Kept.\n"}), copies.memory())


def eve(box):
    """From the real Eve, in a home of its own, since an entry has one runtime."""
    (root := box.root / "tmp/eve").mkdir()
    own = Sandbox(root)
    with only_loopback(), closing(ModelServer()) as server:
        agent = Eve(own, server)
        for key, value in {"runtime": "eve", "workspace": own.workspace, "owner": OWNER}.items():
            run(own, "agents", "set", "self", key, value)
        run(own, "apply", "self")
        with agent.serving():
            calls = ToolCall("bash", {"command": "echo 7 rows"}), ToolCall("drop_table", {})
            own.write("go-on", "Check it once more.")
            agent.say("ada", "Count the rows.", *calls, turns=2)
            shared = agent.say("ada", "Plan the move.").session
            agent.say("grace", "Move on Monday.", session=shared)
    shutil.copytree(data_folder(own.home), data_folder(box.home))


def keep(root, target):
    ignore = shutil.ignore_patterns(*LEFT_OUT, "model", "tmp", "work")
    shutil.copytree(root, target, ignore=ignore)
    for path in filter(Path.is_file, target.rglob("*")):
        content = path.read_bytes()
        for ours, usual in INSTALLED.items():
            content = content.replace(ours.encode(), usual.encode())
        path.write_bytes(content)


def main(target):
    for kind in ("mnt", "net"):
        own, parents = (os.readlink(f"/proc/{it}/ns/{kind}") for it in ("self", os.getppid()))
        assert own != parents, "run it under `unshare --mount --net`"
    subprocess.run(["mount", "-n", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/srv"], check=True)
    RECORDED_IN.mkdir()
    box = Sandbox(RECORDED_IN)
    os.environ.clear()
    os.environ.update(box.env)
    night = Night(box)
    lessons(night)
    tuning(night)
    settings(box)
    hooks(night)
    last_night(night)
    postgres(box)
    fleet(box)
    history(box)
    library(box)
    eve(box)
    record_other_homes(box)
    keep(box.root, target)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())

"""Root mines, tunes and offers for a real user, on the back ends that docs/tuning.md gives."""

import json
import os
import subprocess
from pathlib import Path

from tests.support.dreaming import files_of
from tests.support.learning import skill_reply
from tests.support.openai_server import openai_server  # noqa: F401
from tests.support.runtimes import BIN, KEY
from tests.support.system import require
from tests.support.transcripts import line, pi_entry
from tests.support.work import session_id
from tests.system.test_dream import owners, succeeds

RULE = "End each answer with a Rollback section."
JUDGE = {"kind": "rule", "checks": [{"op": "section_present", "arg": "Rollback"}]}


def reply_to(request):
    if "<already_noted>" in request:
        return '{"candidates": []}'
    if "Write test tasks" in request:
        return json.dumps({"tasks": [{"request": "Drop a column", "must": ["Rollback"]}]})
    if "<failures>" in request:
        return json.dumps({"edits": [{"new": RULE}]})
    if "<request>" in request:
        return "## Rollback" if RULE in request else "Do it."
    return json.dumps(skill_reply())


def shell(command, output, is_error=False):
    call = {"type": "toolCall", "id": "c", "name": "bash", "arguments": {"command": command}}
    result = {"toolCallId": "c", "toolName": "bash", "isError": is_error}
    return [pi_entry("assistant", [call]), pi_entry("toolResult", output, **result)]


def give_failures(machine, account):
    for session in map(session_id, range(2)):
        asked = pi_entry("user", "Add a schema migration for the billing table")
        entries = [
            {"type": "session", "id": session, "timestamp": asked["timestamp"], "cwd": "/srv/app"},
            asked,
            *shell("make migrate", "error: no default\n\nCommand exited with code 2", True),
            *shell("make defaults", "ok"),
            *shell("make migrate", "ok"),
        ]
        path = f".pi/agent/sessions/--srv-app--/0_{session}.jsonl"
        machine.write(account, path, b"".join(map(line, entries)))


def test_root_mines_through_a_local_server_and_tunes_through_azure(machine, openai_server):  # noqa: F811
    require((BIN / "pi").exists(), "the runtimes: run .ci/install-runtimes")
    server, server.reply_to = openai_server, reply_to
    fields = {"runtime_command": str(BIN / "pi"), "dream_schedule": "off", "env_file": "~/keys"}
    fields |= {"pr_on_complete": True, "pr_repo": "~/team"}
    ada = machine.add_agent(
        "ada", "pi", cron_model="local/qwen", skill_model="local/qwen", **fields
    )
    home = Path(ada.pw_dir)
    local = {"baseUrl": f"{server.url}/v1", "api": "openai-completions", "apiKey": "unused"}
    providers = {"providers": {"local": {**local, "models": [{"id": "qwen"}]}}}
    machine.write(ada, ".pi/agent/models.json", json.dumps(providers))
    keys = f"""AZURE_OPENAI_API_KEY={KEY}
AZURE_OPENAI_BASE_URL={server.url}/openai/v1
AZURE_OPENAI_DEPLOYMENT_NAME_MAP=gpt-4o=ours   # if they differ
"""
    machine.write(ada, "keys", keys).chmod(0o600)
    subprocess.run(["git", "init", "-q", home / "team"], check=True, **machine.as_user(ada))
    give_failures(machine, ada)
    succeeds(machine, "apply", "ada")

    night = succeeds(machine, "dream", "run", "ada").json()

    assert [it["result"] for it in night["outcomes"]] == ["noted", "composed", "patch"]
    assert server.requests == [("/v1/chat/completions", "Bearer unused", "qwen", [])] * 2
    [task] = succeeds(machine, "dream", "tasks", "ada").items
    assert task["judge"]["checks"][0] == {"op": "contains", "arg": "make defaults"}

    succeeds(machine, "agents", "set", "ada", "cron_model", "azure/gpt-4o")
    succeeds(machine, "apply", "ada")
    tasks = machine.root / "only-root-reads-this.jsonl"
    tasks.write_bytes(b"".join(line({"task_id": it, "task": it, "judge": JUDGE}) for it in "ab"))
    tasks.chmod(0o600)
    tune = ("dream", "tune", "ada", "add-migration", "--tasks", tasks, "--reviewed")

    trial = succeeds(machine, *tune, env={"AZURE_OPENAI_API_KEY": "roots-key"}).json()

    assert server.requests[2:] == [("/openai/v1/responses", KEY, "ours", [])] * 8
    assert (trial["scores"]["baseline"], trial["scores"]["candidate"]) == (0, 1)
    succeeds(machine, "curate", "adopt", "ada", trial["candidate"])
    assert RULE in (home / ".pi/agent/skills/add-migration/SKILL.md").read_text()
    assert owners(ada) == {ada.pw_uid} and files_of(machine.root / "root") == {}
    other = machine.add_agent("boss", admin=True)
    for words in (("tasks", "ada"), ("tune", "ada", "add-migration")):
        assert machine.run("dream", *words, user=other).returncode == 3


def test_root_tunes_a_users_own_file_through_another_runtime(machine, openai_server):  # noqa: F811
    require((BIN / "pi").exists(), "the runtimes: run .ci/install-runtimes")
    server, server.reply_to = openai_server, reply_to
    fields = {"runtime_home": "~/work-account", "model_command": "false", "env_file": "~/keys"}
    ada = machine.add_agent("ada", "claude", dream_schedule="off", **fields)
    machine.write(ada, "keys", f"PATH={BIN}:/usr/bin:/bin\n").chmod(0o600)
    succeeds(machine, "apply", "ada")
    local = {"baseUrl": f"{server.url}/v1", "api": "openai-completions", "apiKey": "unused"}
    providers = {"providers": {"local": {**local, "models": [{"id": "qwen"}]}}}
    machine.write(ada, ".pi/agent/models.json", json.dumps(providers))
    path = machine.write(ada, "app/CLAUDE.md", "Be brief.\n")
    tasks = machine.root / "tasks.jsonl"
    tasks.write_bytes(b"".join(line({"task_id": it, "task": it, "judge": JUDGE}) for it in "ab"))
    options = ("--tasks", tasks, "--reviewed", "--backend", "pi", "--model", "local/qwen")

    trial = succeeds(machine, "dream", "tune", "ada", path, *options).json()
    succeeds(machine, "curate", "adopt", "ada", trial["candidate"])

    assert server.requests == [("/v1/chat/completions", "Bearer unused", "qwen", [])] * 8
    assert path.read_text() == f"Be brief.\n\n{RULE}\n" and owners(ada) == {ada.pw_uid}
    dry = ("--tasks", tasks, "--reviewed", "--dry-run", "--model-command", "false")
    machine.run("dream", "tune", "ada", path, *dry)
    lines = succeeds(machine, "audit", "--kind", "change").items
    logged = {"name": str(path), "model_command": "True", "dry_run": "True"}
    assert logged in [it["options"] for it in lines]
    os.chown(path, -1, 4343)
    refusal = machine.run("curate", "rollback", "ada", path)
    assert "not in its group" in refusal.stderr and RULE in path.read_text()
    (private := machine.root / "private.md").write_text("Only for root.")
    private.chmod(0o600)
    path.with_name("AGENTS.md").symlink_to(private)
    refusal = machine.run("dream", "tune", "ada", "~/app/AGENTS.md", *options)
    assert "Permission denied" in refusal.stderr and len(server.requests) == 8
    for words in ([path], ["brief", "--project", path.parent]):
        assert machine.run("dream", "tune", "self", *words, *options).returncode == 3

    drafts = machine.root / "drafts.jsonl"
    drafting = ("--draft", "1", "--for", path, "--export", drafts, *options[3:])
    succeeds(machine, "dream", "tasks", "ada", *drafting)
    [task] = succeeds(machine, "dream", "tasks", "ada", "--import", drafts, "--reviewed").items
    assert (task["skill"], task["drafted"], len(server.requests)) == ("~/app/CLAUDE.md", True, 9)

"""One spoiled file in a home, and the code that reads it. Only agentctl's errors may be raised."""

import gzip
import json
from contextlib import suppress
from unittest.mock import patch

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.versions import NewerSchema
from agentctl.fleet import audit
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.claude import managed
from agentctl.runtimes.schedulers import scheduled_jobs
from agentctl.store import pauses
from tests.fuzz.values import spoiled_json

_JOB = {"id": "a", "name": "b", "prompt": "c", "skills": ["d"], "schedule": {"kind": "cron"}}
_SCHEDULES = [
    ("hermes", ".hermes/cron/jobs.json", json.dumps({"jobs": [_JOB]})),
    ("claude", ".claude/scheduled_tasks.json", json.dumps({"tasks": [_JOB]})),
    ("claude", ".claude.json", '{"projects":{"/srv/app":{}}}'),
    ("claude", ".claude/projects/a/b.jsonl", '{"cwd":"/srv/app"}'),
    ("codex", ".codex/automations/a/automation.toml", 'name = "a"\nprompt = """b"""\nc = [1]\n'),
]
_MANAGED = {
    "env": {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_API_KEY": "a"},
    "availableModels": ["haiku"],
    "apiKeyHelper": "a",
    "cleanupPeriodDays": 30,
    "disableAllHooks": True,
    "allowManagedHooksOnly": True,
}
_SNAPSHOT = {
    "platform": "cli",
    "session_start": "2026-01-01T00:00:00",
    "messages": [
        {"role": "user", "content": "a", "timestamp": "2026-01-01T00:00:01"},
        {"role": "assistant", "tool_calls": [{"id": "b", "function": {"name": "terminal"}}]},
        {"role": "tool", "tool_call_id": "b", "content": '{"output":"c","exit_code":1}'},
    ],
}
_THREADS = [f"01a2ae0e-0dc{n}-7cf3-8516-4405eeaefeb7" for n in (1, 5)]
_AT = "2026-12-25T16:34:46.000Z"
_ITEMS = [
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "a"}]},
    {"type": "function_call", "name": "shell", "call_id": "b", "arguments": '{"command":["ls"]}'},
    {"type": "function_call_output", "call_id": "b", "output": '{"output":"c","metadata":{}}'},
    {"type": "local_shell_call", "call_id": "d", "action": {"type": "exec", "command": ["ls"]}},
]
_WRAPPED = [
    ("session_meta", {"id": _THREADS[1], "forked_from_id": _THREADS[0], "cwd": "/a"}),
    ("session_meta", {"id": _THREADS[0], "cwd": "/a", "source": "cli"}),
    ("event_msg", {"type": "task_started", "turn_id": "a", "started_at": 1798216486}),
    ("turn_context", {"turn_id": _THREADS[0]}),
    *(("response_item", item) for item in _ITEMS),
]
# The first format, whose items are bare, and a fork that copies its parent.
_ROLLOUTS = [
    [{"id": _THREADS[1], "timestamp": _AT}, {"record_type": "state"}, *_ITEMS],
    [{"timestamp": _AT, "type": kind, "payload": payload} for kind, payload in _WRAPPED],
]


def _home(box):
    return Home(agent="self", path=box.home, workspace=box.workspace, env=box.env)


def _spoiled(document, data):
    return spoiled_json(json.dumps(document).encode(), data)


def _read_sessions(box):
    for verb, options in (("grep", {"pattern": "."}), ("list", {}), ("secrets", {})):
        box.ask(f"sessions.{verb}", **options)


def schedulers(box, data):
    runtime, name, text = data.PickValueInList(_SCHEDULES)
    path = box.write(name, spoiled_json(text.encode(), data))
    try:
        for job in scheduled_jobs(runtime, _home(box), Problems("self")):
            assert isinstance(job.name, str) and isinstance(job.text, str)
    finally:
        path.unlink()


def managed_settings(box, data):
    folder = box.write("managed/managed-settings.json", _spoiled(_MANAGED, data)).parent
    box.write(folder / "managed-settings.d/a.json", _spoiled(_MANAGED, data))
    home, problems, claude = _home(box), Problems("self"), RUNTIMES["claude"]
    with patch.object(managed, "managed_folder", lambda: folder), suppress(AgentctlError):
        claude.access.beside_own_login(home, {"ANTHROPIC_API_KEY": "a"})
        claude.access.against_model(home, "haiku")
        claude.access.against_hooks(home)
        claude.authoring.managed_retention(problems)
        claude.authoring.retention_days(home, problems)


def old_codex(box, data):
    records = data.PickValueInList(_ROLLOUTS)
    lines = [json.dumps(record).encode() for record in records]
    parent = box.write(f".codex/sessions/rollout-a-{_THREADS[0]}.jsonl", b"\n".join(lines[1:]))
    if data.ConsumeBool():
        parent.unlink()
    at = data.ConsumeIntInRange(0, len(lines) - 1)
    lines[at] = spoiled_json(lines[at], data)
    box.write(f".codex/sessions/rollout-b-{_THREADS[1]}.jsonl", b"\n".join(lines) + b"\n")
    _read_sessions(box)


def old_hermes(box, data):
    box.write(".hermes/sessions/session_a.json", _spoiled(_SNAPSHOT, data))
    box.write(
        ".hermes/sessions/b.jsonl", _spoiled(data.PickValueInList(_SNAPSHOT["messages"]), data)
    )
    _read_sessions(box)


def pause_record(box, data):
    """It is never refused: what cannot be read stands for a pause."""
    ended = {"by": "ada", "at": _AT, "reason": "a", "as_root": False, "until": _AT}
    record = {"schema": 1, "pauses": [ended, {"by": "ada", "at": _AT}], "ledger": "/srv/ledger"}
    box.write(pauses.own_path(box.home), _spoiled(record, data))
    if pause := pauses.current_pause(box.home):
        assert pauses.Paused(pause).message
    assert pauses.seconds_paused(pauses.all_pauses(box.home), _AT, "2027" + _AT[4:]) >= 0


def rotated_audit(box, data):
    entry = {"schema": 1, "at": _AT, "decision": "allowed", "caller": "ada", "uid": 1}
    entry |= {"agents": ["a"], "options": {"b": "c"}, "cut": {"agents": 30}}
    log = box.write("log/audit.jsonl", json.dumps(entry) + "\n")
    content = _spoiled(entry, data) + b"\n" + log.read_bytes()
    ending = data.PickValueInList([".1", ".2.gz", "-20261225", "-20261225.gz"])
    if ending.endswith(".gz"):
        packed = gzip.compress(content, mtime=0)
        at, lost = data.ConsumeIntInRange(0, len(packed)), data.ConsumeIntInRange(0, 3) ** 4
        content = (
            packed[:at] + data.ConsumeBytes(data.ConsumeIntInRange(0, 4)) + packed[at + lost :]
        )
    rotated = box.write(f"{log}{ending}", content)
    since = data.PickValueInList([None, _AT])
    try:
        with patch.object(audit, "audit_path", lambda: log), suppress(NewerSchema):
            options = {"agent": "a", "caller": None, "decision": None, "keep": 5}
            assert audit.entries(Problems("self"), since=since, **options)
    finally:
        rotated.unlink()


TARGETS = {
    "audit": rotated_audit,
    "pauses": pause_record,
    "schedulers": schedulers,
    "managed": managed_settings,
    "codex-old": old_codex,
    "hermes-old": old_hermes,
}

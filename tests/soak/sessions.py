"""Each runtime's files, and one short session in its format: a request, a command, a reply."""

import json
import sqlite3
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from agentctl.core.times import now
from tests.support import stores
from tests.support.transcripts import PROJECT, call, line, pi_entry, reply, result, user

DONE = "Done."


def write(path, content):
    path = Path.home() / path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _write_lines(path, records):
    write(path, b"".join(line({**record, "timestamp": now()}) for record in records))


def _claude(id, said, command, output):
    records = [user(said), call(id, "Bash", {"command": command}), result(id, output), reply(DONE)]
    _write_lines(f"{PROJECT}/{id}.jsonl", [it | {"uuid": str(uuid.uuid4())} for it in records])


def _pi(id, said, command, output):
    asked = {"type": "toolCall", "id": id, "name": "bash", "arguments": {"command": command}}
    records = [
        {"type": "session", "id": id, "cwd": "/srv/app"},
        pi_entry("user", said),
        pi_entry("assistant", [asked]),
        pi_entry("toolResult", output, toolCallId=id, toolName="bash"),
        pi_entry("assistant", DONE),
    ]
    _write_lines(f".pi/agent/sessions/--srv-app--/0_{id}.jsonl", records)


def _codex(id, said, command, output):
    def message(role, kind, text):
        return {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}

    arguments = json.dumps({"cmd": command})
    items = [
        message("user", "input_text", said),
        {"type": "function_call", "name": "exec_command", "arguments": arguments, "call_id": id},
        {"type": "function_call_output", "call_id": id, "output": output},
        message("assistant", "output_text", DONE),
    ]
    records = [
        {"type": "session_meta", "payload": {"id": id, "cwd": "/srv/app", "source": "exec"}},
        {"type": "event_msg", "payload": {"type": "user_message", "message": said}},
        *({"type": "response_item", "payload": item} for item in items),
    ]
    name = time.strftime(f"%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S-{id}")
    _write_lines(f".codex/sessions/{name}.jsonl", records)


def _database(place, runtime):
    if not (path := Path.home() / place).exists():
        stores.load(path, runtime).close()
    return path


def _hermes(id, said, command, output):
    messages = [
        stores.said("user", said),
        stores.hermes_call(id, "terminal", {"command": command}),
        stores.hermes_result(id, "terminal", {"output": output, "exit_code": 0}),
        stores.said("assistant", DONE),
    ]
    with closing(sqlite3.connect(_database(stores.HERMES_DB, "hermes"))) as store, store:
        stores.add_hermes(store, id, *messages)


def _opencode(id, said, command, output):
    path = _database(stores.OPENCODE_DB, "opencode")
    ran = stores.tool_part("bash", {"command": command}, output=output)
    stores.add_opencode(path, id, "user", stores.text_part(said))
    stores.add_opencode(path, id, "assistant", ran, stores.text_part(DONE))


class Layout(NamedTuple):
    add_session: Callable[[str, str, str, str], None]
    transcripts: str
    skills: str
    # The file that learned memory shares with what a person wrote.
    notes: str


LAYOUTS = {
    "claude": Layout(
        _claude, f"{PROJECT}/*.jsonl", ".claude/skills", f"{PROJECT}/memory/MEMORY.md"
    ),
    "pi": Layout(_pi, ".pi/agent/sessions/*/*", ".pi/agent/skills", ".pi/agent/AGENTS.md"),
    "codex": Layout(_codex, ".codex/sessions/**/*.jsonl", ".codex/skills", ".codex/AGENTS.md"),
    "hermes": Layout(
        _hermes, f"{stores.HERMES_DB}*", ".hermes/skills", ".hermes/memories/MEMORY.md"
    ),
    "opencode": Layout(
        _opencode, f"{stores.OPENCODE_DB}*", ".config/opencode/skills", ".config/opencode/AGENTS.md"
    ),
}

"""Rollouts in the form that Codex 0.177.3 writes, and settings that log the real one in."""

import itertools
import json
from datetime import UTC, datetime, timedelta

from tests.support.transcripts import iso

DAY = ".codex/sessions/2026/12/25"
_numbers = itertools.count()
_start = datetime.now(UTC) - timedelta(hours=1)


def settings(url, key):
    """Plugins and analytics would each wait some seconds for a network that is not there."""
    provider = {"name": "scripted", "base_url": f"{url}/v1", "experimental_bearer_token": key}
    no_retries = {"request_max_retries": 0, "stream_max_retries": 0}
    return {
        "model_provider": "scripted",
        "sandbox_mode": "workspace-write",
        "model_providers": {"scripted": provider | no_retries},
        "analytics": {"enabled": False},
        "features": {"plugins": False, "shell_snapshot": False, "omit_skill_descriptions": False},
    }


def record(kind, **payload):
    number = next(_numbers)
    at = iso(_start + timedelta(milliseconds=number))
    return {"timestamp": at, "ordinal": number, "type": kind, "payload": payload}


def item(kind, **fields):
    return record("response_item", type=kind, **fields)


def completed(kind, **fields):
    return record("event_msg", type="item_completed", item={"type": kind, **fields})


def message(role, text, kind=None):
    marks = {"internal_chat_message_metadata_passthrough": {"content_item_kinds": [kind]}}
    return item("message", role=role, content=[{"text": text}], **(marks if kind else {}))


def typed(text):
    return [message("user", text, "user.text"), completed("UserMessage", content=[{"text": text}])]


def said(text):
    return [
        completed("AgentMessage", content=[{"text": text}]),
        message("assistant", text),
        record("event_msg", type="task_complete", last_agent_message=text),
    ]


def called(tool, arguments, output, between=()):
    call_id = f"call_{next(_numbers)}"
    if isinstance(arguments, str):
        kind, fields = "custom_tool_call", {"input": arguments}
    else:
        kind, fields = "function_call", {"arguments": json.dumps(arguments, ensure_ascii=False)}
    call = item(kind, name=tool, call_id=call_id, **fields)
    return [call, *between, item(f"{kind}_output", call_id=call_id, output=output)]


def ran(command, output, status=0):
    header = f"Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code {status}\nOutput:\n"
    return called("exec_command", {"cmd": command}, header + output)


def step(command, output, status="completed"):
    fields = {"command": ["/bin/bash", "-c", command], "aggregated_output": output}
    return completed("CommandExecution", id=f"exec-{next(_numbers)}", status=status, **fields)


def scripted(code, printed, *steps, ending="completed"):
    texts = [f"Script {ending}\nWall time 0.2 seconds\nOutput:\n", *printed]
    return called("exec", code, [{"text": text} for text in texts], steps)


def rollout(*records, session="s1", source="cli"):
    opening = record("session_meta", id=session, cwd="/srv/app", source=source)
    lines = (json.dumps(each, ensure_ascii=False) + "\n" for each in (opening, *records))
    return "".join(lines).encode()


def write_rollout(box, *records, session="s1"):
    return box.write(f"{DAY}/rollout-{session}.jsonl", rollout(*records, session=session))

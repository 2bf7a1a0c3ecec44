"""Records in the shapes that the runtimes write, for cases that the sample home does not hold."""

import itertools
import json
import uuid
from datetime import UTC, datetime, timedelta

SESSION = "11111111-aaaa-4aaa-8aaa-111111111111"
FORK = "22222222-bbbb-4bbb-8bbb-222222222222"
PROJECT = ".claude/projects/-srv-app"
SONNET = "claude-sonnet-4-5-20250929"

_START = datetime.now(UTC) - timedelta(hours=6)
_numbers = itertools.count(1)


def iso(moment):
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def ago(**delta):
    return iso(datetime.now(UTC) - timedelta(**delta))


def _next():
    """A number, and a time that is later than the last one's."""
    number = next(_numbers)
    return number, iso(_START + timedelta(milliseconds=10 * number))


def record(kind, content, **fields):
    number, timestamp = _next()
    return {
        "type": kind,
        "message": {"role": kind, "content": content},
        "uuid": str(uuid.UUID(int=number)),
        "timestamp": timestamp,
        "cwd": "/srv/app",
        "entrypoint": "cli",
        **fields,
    }


def user(text, **fields):
    return record("user", text, **fields)


def reply(text, **fields):
    return record("assistant", [{"type": "text", "text": text}], **fields)


def call(call_id, tool, arguments, **fields):
    block = {"type": "tool_use", "id": call_id, "name": tool, "input": arguments}
    return record("assistant", [block], **fields)


def result(call_id, content, is_error=False, **fields):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": content}
    return record("user", [{**block, "is_error": is_error}], **fields)


def used(id, input=0, output=0, read=0, written=0, model=SONNET, usage=None, **fields):
    """A line of a reply, with its tokens."""
    made = record("assistant", [{"type": "text", "text": "pear"}], **fields)
    counts = {
        "input_tokens": input,
        "output_tokens": output,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
    }
    made["message"] |= {"id": id, "model": model, "usage": counts | (usage or {})}
    return made


def spill_note(path):
    return f"<persisted-output>\nOutput too large (31KB). Full output saved to: {path}\n\nPreview"


def pi_entry(role, content=None, **fields):
    number, timestamp = _next()
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    message = {"role": role, "content": content, **fields}
    return {"type": "message", "id": f"{number:08x}", "timestamp": timestamp, "message": message}


def line(value):
    if isinstance(value, bytes):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


def write_claude(box, *records, session=SESSION):
    """Bytes are written as they are; anything else as one line."""
    return box.write(f"{PROJECT}/{session}.jsonl", b"".join(map(line, records)))


def write_pi(box, *entries, session=SESSION, folder=".pi/agent/sessions/--srv-app--"):
    header = {"type": "session", "id": session, "timestamp": _next()[1], "cwd": "/srv/app"}
    path = f"{folder}/2026-01-01T00-00-00-000Z_{session}.jsonl"
    return box.write(path, b"".join(map(line, [header, *entries])))

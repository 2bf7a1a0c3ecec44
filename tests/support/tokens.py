"""Records of tokens in each runtime's form, and short views of `usage`."""

import itertools
import time

from agentctl.core.times import now, to_epoch
from tests.support import codex
from tests.support.stores import insert
from tests.support.transcripts import SONNET, line, pi_entry

COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")

_numbers = itertools.count(1)


def by(box, key, value="output_tokens", **options):
    field = "session_id" if key == "session" else key
    return {it[field]: it[value] for it in box.items("usage", by=key, **options)}


def counts(box, **options):
    rows = box.items("usage", by="runtime", **options)
    return tuple(sum(row[it] for row in rows) for it in COUNTS)


def thread_id(at):
    """Codex's ids are UUIDs of version 7, which start with their time."""
    digits = f"{int(to_epoch(at) * 1000):012x}"
    return f"{digits[:8]}-{digits[8:]}-7000-8000-{next(_numbers):012x}"


def opened(thread, parent=None):
    return codex.record("session_meta", id=thread, forked_from_id=parent, cwd="/srv/app")


def turn(model="small", started=True):
    """`started` is its time, or False for a version whose turns have no id."""
    name = thread_id(now() if started is True else started) if started else None
    return codex.record("turn_context", model=model, turn_id=name)


def _usage(input, output, cached=0, written=0):
    cache = {"cached_input_tokens": cached, "cache_write_input_tokens": written}
    return {"input_tokens": input, "output_tokens": output, "reasoning_output_tokens": 1, **cache}


def response(id, input, output, cached=0, written=0, model="small"):
    totals = dict.fromkeys(("turn_token_usage", "thread_token_usage"), _usage(9999, 9999))
    usage = _usage(input, output, cached, written)
    return codex.record("token_usage_record", response_id=id, model=model, usage=usage, **totals)


def count(input, output, *last, cached=0):
    total = _usage(input, output, cached)
    info = {"total_token_usage": total, "last_token_usage": _usage(*last) if last else total}
    return codex.record("event_msg", type="token_count", info=info)


def write_thread(box, thread, *records, at=None, later=(), parent=None):
    """`at` is the time of all but the `later` records."""
    first = [it | {"timestamp": at or it["timestamp"]} for it in (opened(thread, parent), *records)]
    return box.write(f"{codex.DAY}/rollout-{thread}.jsonl", b"".join(map(line, [*first, *later])))


def pi_usage(output, input=0, read=0, written=0, cost=0):
    cache = {"cacheRead": read, "cacheWrite": written}
    return {"input": input, "output": output, **cache, "cost": {"total": cost}}


def pi_reply(output, model=SONNET, **usage):
    fields = {"provider": "anthropic", "model": model, "usage": pi_usage(output, **usage)}
    return pi_entry("assistant", "Done.", **fields)


def add_total(connection, session, model, output, **columns):
    """Of Hermes."""
    row = dict.fromkeys(("first_seen", "last_seen"), time.time()) | columns
    insert(
        connection,
        "session_model_usage",
        session_id=session,
        model=model,
        output_tokens=output,
        **row,
    )


def write_copilot(box, *events):
    """Each is a type, its data and its time."""
    records = (
        {"type": kind, "data": data, "id": f"event-{number}", "timestamp": at}
        for number, (kind, data, at) in enumerate(events)
    )
    return box.write(".copilot/session-state/s1/events.jsonl", b"".join(map(line, records)))

"""`think list` and `think show`: the runs of background thinking."""

import time
from collections.abc import Collection
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact_json
from agentctl.core.times import from_epoch, horizon, to_epoch
from agentctl.store import thinking
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.store.thinking import Failures, Insights, Questions, present_meta, read, read_tree
from agentctl.store.withdrawn import HIDDEN
from agentctl.verbs.queries import ListThinking, ShowThinking
from agentctl.verbs.run_rows import ThinkRow, ThinkTreeRow

R = TypeVar("R", bound=ThinkRow)


def run(home: Home, query: ListThinking | ShowThinking, problems: Problems) -> list[Any]:
    withdrawn = withdrawn_sessions(home.path, problems)
    if isinstance(query, ShowThinking):
        folder = thinking.find_run(home.path, query.run, problems)
        return [row_of(home.agent, folder, ThinkTreeRow, query.redact, withdrawn)]
    rows: list[ThinkRow] = []
    since = query.since or ""
    _warn_of_hooks(home, problems, withdrawn)
    with problems.until_timeout():
        for folder in thinking.run_folders(home.path, problems, to_epoch(since) if since else 0):
            problems.check_deadline()
            with problems.reading(folder):
                rows.append(row_of(home.agent, folder, ThinkRow, query.redact, withdrawn))
    return [row for row in rows if row.started >= since and query.status in (None, row.status)]


def row_of(
    agent: str, folder: Path, kind: type[R], redact: bool = True, withdrawn: Collection[str] = ()
) -> R:
    meta, thoughts = present_meta(folder), read_tree(folder)
    failures = read(folder, Failures).failures
    last = failures[-1] if failures and meta.status == "failed" else None
    fields = {
        **msgspec.structs.asdict(meta),
        "steps": len(thoughts),
        "confidence": max(
            (it.confidence or 0 for it in thoughts if it.state == "kept"), default=None
        ),
        "error": last and f"{last.type}: {last.message}",
        "path": str(folder),
    }
    if kind is ThinkTreeRow:
        fields |= {
            "thoughts": thoughts,
            "insights": read(folder, Insights).insights,
            "pending_questions": read(folder, Questions).questions,
            "failures": failures,
        }
    if meta.session_id in withdrawn:
        fields |= {"question": HIDDEN, "reason": None, "error": last and f"{last.type}: {HIDDEN}"}
        fields |= {name: [] for name in ("thoughts", "insights", "pending_questions", "failures")}
    # As JSON has it: redaction looks into lists, and not into tuples.
    plain = msgspec.json.decode(
        msgspec.json.encode({name: fields[name] for name in kind.__struct_fields__[1:]})
    )
    return msgspec.convert({**(redact_json(plain) if redact else plain), "agent": agent}, kind)


def _warn_of_hooks(home: Home, problems: Problems, withdrawn: Collection[str]) -> None:
    """A hook that fails starts no run, which must not look like a quiet day."""
    yesterday = from_epoch(time.time() - 86400)
    notes = thinking.hook_log(home.path).newest_first(problems)
    for note in takewhile(lambda note: note.at > yesterday, notes):
        if note.error and note.session_id not in withdrawn and note.at < horizon():
            problems.warn("hook_failed", f"a hook failed at {note.at}: {note.error.message}")
            return

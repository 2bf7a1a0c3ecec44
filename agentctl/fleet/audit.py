"""The log of every read across agents, and of every refusal."""

import os
import shutil
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import msgspec

from agentctl.core.errors import Denied
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.core.writes import storing
from agentctl.fleet.access import Caller
from agentctl.store.journal import JournalEntry, Log
from agentctl.store.places import audit_path
from agentctl.verbs.queries import Query

# `rejected` is for a request that was malformed, or over a limit.
Verdict = Literal["allowed", "denied", "rejected"]

# A caller chooses these texts, so it must not be able to fill the disk with them.
MAX_TEXT = 300
MAX_REFUSED_AGENTS = 20


class AuditEntry(JournalEntry, frozen=True, kw_only=True):
    decision: Verdict
    caller: str
    uid: int
    peer: str | None = None
    claimed_caller: str | None = None
    verb: str | None = None
    agents: tuple[str, ...] = ()
    options: dict[str, str] = msgspec.field(default_factory=dict)
    reason: str | None = None


def record(
    decision: Verdict,
    caller: Caller,
    readers: str,
    query: Query | None = None,
    agents: Sequence[str] = (),
    reason: str | None = None,
) -> None:
    """Raises if it cannot, and then nothing may be read. `readers` is the operators' group."""
    options = msgspec.to_builtins(query) if query else {}
    if decision != "allowed":
        agents = agents[:MAX_REFUSED_AGENTS]
    entry = AuditEntry(
        decision=decision,
        caller=caller.name,
        uid=caller.uid,
        peer=caller.peer and _brief(caller.peer),
        claimed_caller=caller.claimed and _brief(caller.claimed),
        verb=options.pop("verb", None),
        agents=tuple(agents),
        options={name: _brief(str(value)) for name, value in options.items()},
        reason=reason and _brief(reason),
    )
    _log(readers).append(entry)


def entries(
    problems: Problems,
    *,
    since: str | None,
    agent: str | None,
    caller: str | None,
    decision: Verdict | None,
    keep: int | None,
) -> list[AuditEntry]:
    """The newest `keep` that match, newest first."""
    path = audit_path()
    if os.path.exists(path) and not os.access(path, os.R_OK):
        raise Denied(
            f"cannot read {path}: it is for root and operators",
            hint="run it with sudo, or as a member of the group `agentctl`",
        )
    matching = (
        entry
        for entry in Log(path, AuditEntry).read(problems)
        if entry.at >= (since or "")
        and agent in (None, *entry.agents)
        and (caller is None or caller in (entry.caller, entry.claimed_caller))
        and decision in (None, entry.decision)
    )
    return list(reversed(deque(matching, maxlen=keep)))


def _log(readers: str) -> Log[AuditEntry]:
    path = audit_path()
    with storing(path):
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.parent.chmod(0o755)
        if not path.exists():
            path.touch(0o600)
        # The group may have been made after the log was.
        with suppress(LookupError):
            shutil.chown(path, group=readers)
            path.chmod(0o640)
    return Log(path, AuditEntry)


def _brief(text: str) -> str:
    return redact(text)[:MAX_TEXT]

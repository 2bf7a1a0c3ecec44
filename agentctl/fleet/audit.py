"""The log of every read across agents, every refusal, and every change by an operator."""

import os
import shutil
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Literal

import msgspec

from agentctl.core.errors import AgentctlError, Denied
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.core.writes import storing
from agentctl.fleet.access import Caller, login_name, person
from agentctl.fleet.rotated import RotatedLog, arrangement, files_of, first_time
from agentctl.store.heartbeats import changed_at
from agentctl.store.journal import JournalEntry, Log
from agentctl.store.ledger.roster import Roster
from agentctl.store.places import audit_path
from agentctl.verbs.queries import FollowSession, Query

# `rejected` is for a request that was malformed, or over a limit.
Verdict = Literal["allowed", "denied", "rejected"]
Kind = Literal["read", "change"]

# A caller chooses these texts, so it must not be able to fill the disk with them.
MAX_TEXT = 300
MAX_REFUSED_AGENTS = 20

# A caller who goes on following a session is logged again after this long.
FOLLOW_SECONDS = 600

_TRIES = 5
_MOST_FOLLOWED = 1000
# By caller, agents and session: when it was last logged.
_followed: dict[tuple[object, ...], float] = {}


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
    # The whole length of what was cut, by its field, such as `agents` or `options.pattern`.
    cut: dict[str, int] = msgspec.field(default_factory=dict)
    # Set for a change, and never for a read: who ran the command, behind sudo.
    person: str | None = None


def record(
    decision: Verdict,
    caller: Caller,
    readers: str,
    query: Query | None = None,
    agents: Sequence[str] = (),
    reason: str | None = None,
) -> None:
    """Raises if it cannot, and then nothing may be read. `readers` is the operators' group."""
    now, following = time.monotonic(), None
    if decision == "allowed" and isinstance(query, FollowSession) and query.cursor:
        who = (caller.uid, caller.name, caller.peer, caller.claimed)
        # With a cursor the id is a whole one, so the same query reads the same session.
        same = msgspec.structs.replace(query, cursor=None, since=None, timeout=1)
        following = (who, tuple(agents), same) if len(query.session) <= MAX_TEXT else None
    if following and now - _followed.get(following, -inf) < FOLLOW_SECONDS:
        return
    options = msgspec.to_builtins(query) if query else {}
    options.pop("cursor", None)
    verb = options.pop("verb", None)
    _log(readers).append(_entry(decision, caller, verb, agents, options, reason))
    if following:
        if len(_followed) >= _MOST_FOLLOWED:
            _followed.clear()
        _followed[following] = now


def record_change(
    command: str,
    agents: Sequence[str] = (),
    options: Mapping[str, object] | None = None,
    *,
    peer: str | None = None,
    claimed: str | None = None,
) -> None:
    """Call it before the change, which must not be made if this raises.

    For a handover, `peer` is the control host, and `claimed` is who it says asked.
    """
    caller = Caller(os.geteuid(), login_name(), peer=peer, claimed=claimed)
    entry = _entry("allowed", caller, command, agents, options or {}, None)
    _log(Roster().here.operator_group).append(msgspec.structs.replace(entry, person=person()))


def _entry(
    decision: Verdict,
    caller: Caller,
    verb: str | None,
    agents: Sequence[str],
    options: Mapping[str, object],
    reason: str | None,
) -> AuditEntry:
    cut: dict[str, int] = {}

    def brief(field: str, text: str) -> str:
        if len(text := redact(text)) <= MAX_TEXT:
            return text
        cut[field], mark = len(text), f"… [cut from {len(text)} characters]"
        return text[: MAX_TEXT - len(mark)] + mark

    if decision != "allowed" and len(agents) > MAX_REFUSED_AGENTS:
        cut["agents"], agents = len(agents), agents[:MAX_REFUSED_AGENTS]
    return AuditEntry(
        decision=decision,
        caller=caller.name,
        uid=caller.uid,
        peer=caller.peer and brief("peer", caller.peer),
        claimed_caller=caller.claimed and brief("claimed_caller", caller.claimed),
        verb=verb,
        agents=tuple(agents),
        options={name: brief(f"options.{name}", str(value)) for name, value in options.items()},
        reason=reason and brief("reason", reason),
        cut=cut,
    )


def entries(
    problems: Problems,
    *,
    since: str | None,
    agent: str | None,
    caller: str | None,
    decision: Verdict | None,
    keep: int | None,
    kind: Kind | None = None,
) -> list[AuditEntry]:
    """The newest `keep` that match, newest first."""
    path = audit_path()
    if os.path.exists(path) and not os.access(path, os.R_OK):
        raise Denied(
            f"cannot read {path}: it is for root and operators",
            hint="run it with sudo, or as a member of the group `agentctl`",
        )

    def is_wanted(entry: AuditEntry) -> bool:
        return (
            entry.at >= (since or "")
            and agent in (None, *entry.agents)
            and (caller is None or caller in (entry.caller, entry.claimed_caller, entry.person))
            and kind in (None, "change" if entry.person else "read")
            and decision in (None, entry.decision)
        )

    # Files that are renamed while they are read could be missed, or read twice.
    for _ in range(_TRIES):
        before, met = arrangement(path), Problems(problems.agent)
        found = _newest(path, is_wanted, since, keep, met)
        if arrangement(path) == before:
            break
        time.sleep(0.1)
    else:
        cause = f"{path} is being rotated, so lines may be missing or repeated"
        met.error(AgentctlError(cause, hint="run the command again", code="conflict"))
    for problem in met.all:
        problems.add(problem)
    return found


def _newest(
    log: Path,
    is_wanted: Callable[[AuditEntry], bool],
    since: str | None,
    keep: int | None,
    problems: Problems,
) -> list[AuditEntry]:
    found: list[AuditEntry] = []
    is_past = False
    for path in files_of(log, problems):
        # Two signs, since a clock that was once wrong can give either.
        if since and is_past and (changed_at(path) or "") < since:
            continue
        matching = filter(is_wanted, RotatedLog(path, AuditEntry).read(problems))
        found += reversed(deque(matching, maxlen=keep and keep - len(found)))
        if len(found) == keep:
            break
        is_past = is_past or bool(since and first_time(path) < since)
    return found


def _log(readers: str) -> Log[AuditEntry]:
    path = audit_path()
    with storing(path):
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.parent.chmod(0o755)
        if not path.exists():
            path.touch(0o600)
        # The group may have been made after the log was.
        # It is missing if it has just been rotated, and then the rule sets both.
        with suppress(LookupError, FileNotFoundError):
            shutil.chown(path, group=readers)
            path.chmod(0o640)
    return Log(path, AuditEntry)

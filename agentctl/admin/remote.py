"""Handing a host its own entries, over the operator's SSH login and sudo."""

import re
import time
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.admin.local import Assignment, Goal
from agentctl.apply.result import ApplyResult, merged
from agentctl.apply.spec import Wanted
from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.problems import Problem
from agentctl.fleet.access import person
from agentctl.fleet.hints import about_a_home, from_host, on_host
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.table import ReadOnlyRuntime
from agentctl.store.ledger.checking import BadFile, checked
from agentctl.store.ledger.entries import AgentEntry, Host
from agentctl.store.ledger.fields import GITHUB_SEARCH
from agentctl.store.ledger.roster import Roster, check_enrolled_as, valid_name
from agentctl.store.library.content import check_copy
from agentctl.store.library.copies import Copy

SCHEMA = 1
_SECONDS_A_HOST = 90
_SECONDS_AN_AGENT = 2
# Of an entry, since 0.1.0. tests/upgrade holds both to what that release knows.
_NEW_KEYS = ("reads", "permissions", "prices", "exclude_projects", "dream_after_failures", "owner")
_NEW_RUNTIMES = ("eve", "gemini")
# What every release calls it, when it refuses an entry.
_AS_A_SOURCE = "the handover"
_SAME_VERSION = "install the same version of agentctl on both hosts"


class _Wanted(Struct):
    # Places in the handover's `copies`.
    copies: list[int]
    unknown: tuple[str, ...]
    only: tuple[str, ...]


class _Sent(Struct):
    name: str
    entry: dict[str, Any]
    goal: Goal
    library: _Wanted | None = None


class _Handover(Struct):
    schema: int
    # The name is part of the format, which hosts of every version read.
    tasks: list[_Sent]
    # Each version once, however many agents get it.
    copies: tuple[Copy, ...] = ()
    # For the logs of the host that gets it: who sends it, and for whom. 0.1.0 does not say.
    peer: str | None = None
    person: str | None = None


def hand_over(
    host: Host, assignments: Sequence[Assignment], dry_run: bool, roster: Roster
) -> ApplyResult:
    """Raises when the host gave no answer for them."""
    from agentctl.fleet.ssh import run_as_operator
    from agentctl.fleet.ssh.failures import last_printed

    handover = _handover_of(assignments)
    handover.peer, handover.person = roster.here.name, person()
    arguments = ["apply", "--handover", "-o", "json", *(["--dry-run"] if dry_run else [])]
    deadline = time.monotonic() + _SECONDS_A_HOST + _SECONDS_AN_AGENT * len(assignments)
    done = run_as_operator(host, arguments, msgspec.json.encode(handover), deadline, roster.folder)
    try:
        answer = msgspec.json.decode(last_printed(done), type=ApplyResult)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise AgentctlError(
            f"cannot understand the answer of host {host.name!r}: {done.stderr[-300:] or error}",
            hint=_SAME_VERSION,
            code="incompatible",
        ) from error
    names = {each.name for each in assignments}
    for problem in answer.errors:
        if problem.agent not in names:
            is_refused = problem.code == BadFile.code and _AS_A_SOURCE in problem.message
            if is_refused and any(_unknown_to_0_1_0(it.entry) for it in assignments):
                return _without_what_is_new(host, assignments, dry_run, roster)
            message = f"on host {host.name!r}, {problem.message}"
            hint = on_host(problem.hint or "try again", host.name)
            raise AgentctlError(message, hint=hint, code=problem.code)
    _blame_its_age(answer, host, assignments)
    owed = [it.name for it in assignments if it.library and it.library.copies]
    missed = {} if answer.knows_library else {name: _too_old(name, host) for name in owed}
    # A host speaks for its own agents alone.
    return ApplyResult(
        agents=[name for name in answer.agents if name in names and name not in missed],
        changes=[
            msgspec.structs.replace(change, host=host.name)
            for change in answer.changes
            if change.agent in names
        ],
        warnings=[about_a_home(it, host.name) for it in answer.warnings if it.agent in names],
        errors=[*(from_host(it, host.name) for it in answer.errors), *missed.values()],
    )


def _unknown_to_0_1_0(entry: AgentEntry) -> dict[str, str]:
    """Each key for which it would refuse the entry, and what to call that."""
    found = {key: f"`{key}`" for key in _NEW_KEYS if key in entry.given()}
    if entry.runtime in _NEW_RUNTIMES:
        found["runtime"] = f"the runtime {entry.runtime}"
    if any(re.fullmatch(GITHUB_SEARCH, it) for it in entry.skill_registries):
        found["skill_registries"] = "a `github:` registry"
    return found


def _without_what_is_new(
    host: Host, assignments: Sequence[Assignment], dry_run: bool, roster: Roster
) -> ApplyResult:
    """0.1.0 refuses a whole handover for one such entry. The other agents need not wait."""
    rest, errors = [], []
    for each in assignments:
        unknown = _unknown_to_0_1_0(each.entry)
        if each.goal == "apply" and unknown:
            message = (
                f"host {host.name!r} did not apply it: its agentctl is too old to know "
                f"{' or '.join(unknown.values())}, so any earlier copy of the entry stays in force "
                "there"
            )
            errors.append(Problem(each.name, "incompatible", message, _upgrade(host)))
        else:
            rest.append(each._replace(entry=each.entry.updated(**dict.fromkeys(unknown))))
    done = hand_over(host, rest, dry_run, roster) if rest else ApplyResult()
    return merged([done, ApplyResult(errors=errors)])


def _blame_its_age(answer: ApplyResult, host: Host, assignments: Sequence[Assignment]) -> None:
    """An older host says that agentctl only reads a runtime which this one sets up."""
    runtimes = {it.name: RUNTIMES.get(it.entry.runtime or "") for it in assignments}

    def reworded(problem: Problem) -> Problem:
        runtime = runtimes.get(problem.agent)
        if problem.code != ReadOnlyRuntime.code or not runtime or runtime.is_read_only:
            return problem
        message = (
            f"the agentctl on host {host.name!r} is too old to set up {runtime.name}: "
            "it gets no hook, model, job, skill or memory"
        )
        return Problem(problem.agent, problem.code, message, _upgrade(host))

    answer.warnings = list(map(reworded, answer.warnings))
    answer.errors = list(map(reworded, answer.errors))


def _upgrade(host: Host) -> str:
    return f"upgrade agentctl on host {host.name!r}, restart its agentd, and apply again"


def _handover_of(assignments: Sequence[Assignment]) -> _Handover:
    places: dict[tuple[str, str], tuple[int, Copy]] = {}

    def sent(wanted: Wanted) -> _Wanted:
        found = (
            places.setdefault((it.name, it.version), (len(places), it)) for it in wanted.copies
        )
        return _Wanted([place for place, _ in found], wanted.unknown, wanted.only)

    tasks = [
        _Sent(it.name, it.entry.given(), it.goal, sent(it.library) if it.library else None)
        for it in assignments
    ]
    return _Handover(SCHEMA, tasks, tuple(copy for _, copy in places.values()))


def _too_old(agent: str, host: Host) -> Problem:
    return Problem(
        agent,
        "incompatible",
        f"host {host.name!r} did not install the library's copies: its agentctl is too old",
        f"upgrade agentctl on {host.name}, and apply again",
    )


def received(data: bytes, here: str | None) -> tuple[list[Assignment], str | None, str | None]:
    """The assignments, which are all for this host, and the host and person that sent them."""
    try:
        handover = msgspec.json.decode(data, type=_Handover)
        if handover.schema != SCHEMA:
            raise ValueError(f"its schema is {handover.schema}")
        wanted = [_wanted(it.library, handover.copies) for it in handover.tasks]
    except (ValueError, IndexError, msgspec.DecodeError, RecursionError) as error:
        raise BadInput(
            f"cannot understand the handover: {error}", hint=_SAME_VERSION, code="incompatible"
        ) from error
    for copy in handover.copies:
        check_copy(copy)
    assignments = [
        Assignment(valid_name(it.name), checked(AgentEntry, it.entry, _AS_A_SOURCE), it.goal, its)
        for it, its in zip(handover.tasks, wanted, strict=True)
    ]
    for each in assignments:
        check_enrolled_as(each.entry.host, here)
    return assignments, handover.peer, handover.person


def _wanted(sent: _Wanted | None, copies: Sequence[Copy]) -> Wanted | None:
    if sent is None:
        return None
    return Wanted(tuple(copies[place] for place in sent.copies), sent.unknown, sent.only)

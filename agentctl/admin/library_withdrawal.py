"""The library's half of `curate withdraw all`. It is safe to repeat, and a repeat completes it."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from agentctl.admin.library.changes import change
from agentctl.admin.requests import apply_library
from agentctl.apply.result import DRIFT
from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem
from agentctl.core.times import now
from agentctl.fleet.audit import record_change
from agentctl.fleet.routing import ask
from agentctl.learn.results import Done
from agentctl.store.ledger.files import Ledger
from agentctl.store.ledger.roster import Roster
from agentctl.store.library.content import short
from agentctl.store.library.entries import Entry, Version
from agentctl.store.library.records import Library, Records
from agentctl.verbs.queries import ListCopies

# With its agent, or None for the library's own record.
Taken = tuple[str | None, Done]

_COMMAND = "library.withdraw"
_IN_OLD_VERSIONS = (
    "the library's memory {name}, in a member's own earlier versions of a file that held it"
)


def known_sessions() -> set[str]:
    """Those of withdrawn versions too."""
    versions = (it for entry in Library().entries.values() for it in entry.versions)
    return {session for it in versions if it.promoted for session in it.promoted.sessions}


def led_to(session: str) -> list[str]:
    """The entries that have a version from that session which could still be given out."""
    entries = Library().entries.values()
    return [it.name for it in entries if any(not v.withdrawn for v in _tainted(it, session))]


def withdraw_from_library(
    session: str, *, erases: bool, dry_run: bool
) -> tuple[list[Taken], list[Problem]]:
    """`session` is a whole id. No version is given out again before any home is asked."""
    # Before the entries are read, so that a promotion is either among them or refused.
    errors = [] if dry_run else _bar(session)
    library = Library()
    taken: list[Taken] = []
    errors += [
        Problem("self", it.code, f"the library's {name!r} was not looked at: {it}", it.hint)
        for name, it in library.broken.items()
        if name not in library.entries
    ]
    entries = [it for it in library.entries.values() if _tainted(it, session)]
    if entries and not dry_run:
        names = [it.name for it in entries]
        record_change(_COMMAND, (), {"session": session, "entries": names, "erase": erases})
    marked = []
    for entry in entries:
        try:
            after = _without(entry, session) if dry_run else _mark(entry.name, session)
            marked.append(after)
            taken += ((None, it) for it in _of_the_record(entry, after, session))
            if erases:
                taken += ((None, it) for it in _erase(after, session, dry_run))
        except AgentctlError as error:
            errors.append(Problem("self", error.code, error.message, error.hint))
    for entry in marked:
        versions = {it.version for it in _tainted(entry, session)}
        taken += _from_homes(entry, versions, dry_run, errors)
    return taken, list(dict.fromkeys(errors))


def _bar(session: str) -> list[Problem]:
    """No lesson of it is promoted from now on, even from a home that has not heard."""
    try:
        with Ledger().locked():
            if not Records().withdrawn_among([session]):
                record_change(_COMMAND, (), {"session": session})
                Records().put_withdrawn(session)
    except AgentctlError as error:
        return [Problem("self", error.code, error.message, error.hint)]
    return []


def _tainted(entry: Entry, session: str) -> list[Version]:
    return [it for it in entry.versions if it.promoted and session in it.promoted.sessions]


def _without(entry: Entry, session: str) -> Entry:
    return entry.withdrawing({it.version for it in _tainted(entry, session)}, now())


def _mark(name: str, session: str) -> Entry:
    return change(
        _COMMAND, name, lambda it, _: _without(it or Records().entry(name), session)
    ).after


def _of_the_record(before: Entry, after: Entry, session: str) -> Iterator[Done]:
    for it in _tainted(before, session):
        note = f"version {short(it.version)}"
        if it.version in before.live:
            note += "" if it.version == before.current else ", and its canary"
            note += f"; its agents get {short(after.current) if after.current else 'none'}"
        yield Done(
            action="withdraw", kind="library", name=before.name, changed=not it.withdrawn, note=note
        )


def _erase(entry: Entry, session: str, dry_run: bool) -> list[Done]:
    records, tainted = Records(), _tainted(entry, session)
    if dry_run:
        held = [records.content_path(entry.name, it.version).exists() for it in tainted]
    else:
        with Ledger().locked():
            entry = records.entry(entry.name)
            records.put(replace(entry, versions=tuple(_bare(it, session) for it in entry.versions)))
            held = [records.erase(entry, it.version) for it in tainted]
    done = [
        Done(
            action="erase",
            kind="library",
            name=entry.name,
            changed=is_held,
            note=f"version {short(it.version)}",
        )
        for it, is_held in zip(tainted, held, strict=True)
    ]
    if any(it.kind == "memory" for it in tainted):
        what = _IN_OLD_VERSIONS.format(name=entry.name)
        done.append(
            Done(action="erase", kind="copy", name=what, changed=False, note="beyond reach")
        )
    return done


def _bare(version: Version, session: str) -> Version:
    """Its digests are of the erased words. Its sessions stay, for a repeat to find it by."""
    if version.promoted and session in version.promoted.sessions:
        return replace(version, promoted=replace(version.promoted, troubles=(), description=None))
    return version


def _from_homes(
    entry: Entry, versions: Collection[str], dry_run: bool, errors: list[Problem]
) -> list[Taken]:
    """Every home is asked, since labels and the record say only who ought to have had it."""
    members = Roster().members
    if not members:
        return []
    answer = ask("all", ListCopies(name=entry.name, counts=False), {})
    # A home has one for each account. One whose record was lost has no version, so may be any.
    rows = [
        (row.agent, it)
        for row in answer.items
        for it in row.places
        if it.version in ("", *versions)
    ]

    def taken(agent: str, note: str, changed: bool = True) -> Taken:
        note = f"a copy from the library{note}"
        done = Done(action="withdraw", kind=entry.kind, name=entry.name, changed=changed, note=note)
        return agent, done

    left = [
        taken(agent, f", edited by hand, so left for you: {it.path}", changed=False)
        for agent, it in rows
        if it.state == "edited"
    ]
    if dry_run:
        errors += answer.errors
        having = dict.fromkeys(agent for agent, it in rows if it.state in ("installed", "partial"))
        return left + [taken(agent, "") for agent in having]
    # A host whose agentd is down may still take an apply.
    unheard = {it.agent for it in answer.errors}
    agents = sorted({agent for agent, _ in rows} | unheard)
    if not agents:
        return []
    result = apply_library(agents, [entry.name])
    errors += result.errors
    left += [
        taken(it.agent, f", not as it should be: {it.message}", changed=False)
        for it in result.warnings
        if it.code == DRIFT and it.agent in unheard
    ]
    changes = {it.agent: it.action for it in result.changes if it.agent}
    return left + [
        taken(agent, "" if action == "delete" else ", now at a version without it")
        for agent, action in changes.items()
    ]

"""Changing an entry: planned purely, then logged and written under the ledger's lock."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.admin.library.form import check_content
from agentctl.admin.library.team import Members, team_of, warnings_about, with_canary
from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.problems import Problem
from agentctl.core.redaction import find_secrets
from agentctl.core.times import now
from agentctl.core.versions import NewerSchema
from agentctl.fleet.access import person
from agentctl.fleet.audit import record_change
from agentctl.store.ledger.checking import checked
from agentctl.store.ledger.entries import AgentEntry
from agentctl.store.ledger.files import Ledger
from agentctl.store.ledger.roster import Roster
from agentctl.store.library.copies import Copy, Promoted
from agentctl.store.library.entries import Entry, Origin, Version
from agentctl.store.library.records import Records, withdrawn_version


class Changed(NamedTuple):
    before: Entry | None
    after: Entry
    is_changed: bool
    # The agents that its labels select now.
    team: list[str]
    # Those whose copy the next `apply` changes.
    affected: list[str]
    warnings: list[Problem]


def add_version(
    command: str,
    copy: Copy,
    origin: Origin,
    labels: Mapping[str, str] | None = None,
    canary: int | None = None,
    check: Callable[[Entry], None] = lambda _: None,
    vouched: Collection[str] = (),
) -> Changed:
    """Makes the entry if need be. `labels` of None keeps its own.

    `check` is given an entry that exists and is not removed, under the lock, and may refuse.
    """
    check_content(copy, vouched)

    def plan(before: Entry | None, members: Members) -> Entry:
        if before and not before.is_removed:
            check(before)
        if copy.promoted:
            _check_not_withdrawn(copy.promoted)
        return rolled_out(holding(before, copy, origin), copy.version, labels, canary, members)

    changed = change(command, copy.name, plan, copy)
    if canary and not changed.after.canary:
        message = f"{copy.name}: no canary began, since all its agents have this version already"
        changed.warnings.append(Problem("self", "no_canary", message))
    return changed


def _check_not_withdrawn(lesson: Promoted) -> None:
    """Its own home has not heard of a withdrawal that was made while its host was down."""
    if bad := Records().withdrawn_among(lesson.sessions):
        raise BadInput(
            f"cannot promote {lesson.name!r}: it came from session {bad[0]}, which was withdrawn",
            hint=f"{lesson.agent} still has it, so run "
            f"`sudo agentctl curate withdraw all --session {bad[0]}` again",
            code="cannot_promote",
        )


def change(
    command: str,
    name: str,
    plan: Callable[[Entry | None, Members], Entry],
    copy: Copy | None = None,
) -> Changed:
    """`command` is for the audit log, as in `library.add`."""
    records = Records()
    with Ledger().locked():
        before, members = records.find(name), members_of(Roster())
        after = plan(before, members)
        unstored = [copy] if copy and not is_stored(records, before, copy) else []
        affected = affected_by(before, after, members)
        if is_changed := after != before or bool(unstored):
            record_change(command, affected, audited(after))
            records.put(after, unstored)
    team = [member.name for member in team_of(after, members)]
    return Changed(before, after, is_changed, team, affected, warnings_about(after, members))


def holding(entry: Entry | None, copy: Copy, origin: Origin) -> Entry:
    """With that content among its versions. Nobody is given it yet."""
    new = Version(
        version=copy.version,
        kind=copy.kind,
        origin=origin,
        at=now(),
        person=person(),
        project=copy.project,
        promoted=copy.promoted,
    )
    if not entry:
        return Entry(name=copy.name, origin=origin, versions=(new,))
    if not entry.is_removed and entry.kind != copy.kind:
        raise BadInput(
            f"the library's {entry.name!r} is a {entry.kind}, and this is a {copy.kind}",
            hint=f"rename it, or first run `sudo agentctl library remove {entry.name}`",
            code="entry_exists",
        )
    versions = {each.version: each for each in entry.versions}
    held = versions.setdefault(new.version, new)
    if copy.promoted:
        # A withdrawal must find it by any session that ever led to this text.
        known = held.promoted.sessions if held.promoted else ()
        sessions = tuple(dict.fromkeys((*known, *copy.promoted.sessions)))
        versions[new.version] = replace(held, promoted=replace(copy.promoted, sessions=sessions))
    # A commit that left this content alone is no change.
    is_same = held is not new and replace(entry.origin, commit=origin.commit) == origin
    return replace(
        entry, versions=(*versions.values(),), origin=entry.origin if is_same else origin
    )


def rolled_out(
    entry: Entry,
    version: str,
    labels: Mapping[str, str] | None,
    canary: int | None,
    members: Members,
) -> Entry:
    """With a version that it holds given to `canary` of its agents, or else to them all."""
    if entry.find(version).withdrawn:
        raise withdrawn_version(entry.name, version)
    if labels is not None:
        wanted = checked(AgentEntry, {"labels": dict(labels)}, f"that for {entry.name!r}").labels
        if any(find_secrets(value) for value in wanted.values()):
            raise BadInput(
                f"a label of {entry.name!r} seems to hold a secret, which every user could read",
                hint="use labels that `agentctl agents list` shows",
                code="secret_in_library",
            )
        entry = replace(entry, labels=wanted)
    # What was removed must not come back by itself, when this version is withdrawn.
    if entry.is_removed and version not in entry.earlier[-1:]:
        entry = replace(entry, earlier=())
    if canary and version != entry.current:
        return with_canary(entry, version, canary, members)
    return entry.giving(version)


def is_stored(records: Records, entry: Entry | None, copy: Copy) -> bool:
    """False too for content that was damaged, which is then written again."""
    try:
        return bool(entry and records.copy(entry, copy.version))
    except NewerSchema:
        raise
    except AgentctlError:
        return False


def members_of(roster: Roster) -> Members:
    """With one name for this host, whether or not an entry spells it out."""
    return {
        name: replace(member, host=None) if roster.is_local(member) else member
        for name, member in roster.members.items()
    }


def affected_by(before: Entry | None, after: Entry, members: Members) -> list[str]:
    def given(entry: Entry | None) -> set[tuple[str, str]]:
        return {
            (member.name, version)
            for member in (team_of(entry, members) if entry else ())
            if entry and (version := entry.version_for(member.name, member.labels))
        }

    return sorted({name for name, _ in given(before) ^ given(after)})


def audited(entry: Entry) -> dict[str, object]:
    labels = ",".join(f"{key}={value}" for key, value in entry.labels.items())
    options = {
        "name": entry.name,
        "version": entry.current,
        "canary": entry.canary and entry.canary.version,
        "labels": labels,
        "source": entry.origin.source,
    }
    return {key: value for key, value in options.items() if value}

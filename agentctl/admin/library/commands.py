"""What `library add`, `list`, `update`, `rollback` and `remove` do."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple

from agentctl.admin.library.changes import Changed, add_version, change, members_of, rolled_out
from agentctl.admin.library.sources import fetch, fetch_named, origin_of
from agentctl.admin.library.team import Members, team_of, warnings_about
from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.problems import Problem
from agentctl.store.ledger.roster import Roster
from agentctl.store.library.content import short
from agentctl.store.library.copies import Copy
from agentctl.store.library.entries import Entry, Origin
from agentctl.store.library.records import Library, Records

Labels = Mapping[str, str]


class Source(NamedTuple):
    """As typed. None keeps what the entry's origin says."""

    source: str | None = None
    ref: str | None = None
    path: str | None = None


class Listing(NamedTuple):
    # Each with the number of its agents.
    entries: list[tuple[Entry, int]]
    errors: list[Problem]
    warnings: list[Problem]


def add(origin: Origin, labels: Labels, canary: int | None, vouched: Collection[str]) -> Changed:
    copy, origin = fetch(origin)

    def only_if_the_same(entry: Entry) -> None:
        held = (entry.latest.version, entry.labels, entry.canary and entry.canary.size)
        if held != (copy.version, labels, canary) or entry.origin.source != origin.source:
            raise BadInput(
                f"the library already has {entry.name!r}, from {entry.origin.source}",
                hint=f"change it with `sudo agentctl library update {entry.name}`",
                code="entry_exists",
            )

    return add_version("library.add", copy, origin, labels, canary, only_if_the_same, vouched)


def listing(with_removed: bool) -> Listing:
    library, roster = Library(), Roster()
    members = members_of(roster)
    entries = [each for each in library.entries.values() if with_removed or not each.is_removed]
    broken = [("self", error) for error in library.broken.values()] + [*roster.broken.items()]
    return Listing(
        [(each, 0 if each.is_removed else len(team_of(each, members))) for each in entries],
        [Problem(whose, error.code, error.message, error.hint) for whose, error in broken],
        [warning for each in entries for warning in warnings_about(each, members)],
    )


def update(
    name: str,
    source: Source,
    to: str | None,
    labels: Labels | None,
    canary: int | None,
    vouched: Collection[str],
) -> Changed:
    if to and any(source):
        raise BadInput(
            "--to names a version that is held, so nothing is fetched",
            hint="leave out --from, --ref and --path, or leave out --to",
            code="bad_usage",
        )
    entry = _live(Records().entry(name))
    if to:
        return _edit("library.update", name, partial(_give, to, labels, canary))
    # A change of team must not bring back the version that was just rolled back.
    if labels is not None and not (canary or any(source)):
        return _edit("library.update", name, partial(_relabel, labels))
    copy, origin = _fetched_again(entry, source)

    def unless_untried(now: Entry) -> None:
        if now.canary and not (canary or any(source)) and copy.version not in now.live:
            update = f"sudo agentctl library update {name}"
            raise BadInput(
                f"the origin of {name!r} has changed since its canary began, "
                "and this would give all its agents a version that none has tried",
                hint=f"finish the canary with `{update} --to {short(now.canary.version)}`, "
                f"or try the new version with `{update} --canary {now.canary.size}`",
                code="origin_changed",
            )

    changed = add_version("library.update", copy, origin, labels, canary, unless_untried, vouched)
    if entry.canary and copy.version != entry.canary.version:
        message = f"{name}: the canary of {short(entry.canary.version)} is over: its origin changed"
        changed.warnings.append(Problem("self", "origin_changed", message))
    return changed


def rollback(name: str, to: str | None) -> Changed:
    def plan(entry: Entry, _: Members) -> Entry:
        if entry.canary and not to:
            return entry.giving(entry.current)
        if not (version := to or entry.previous()):
            raise BadInput(
                f"{name!r} has no earlier version to go back to",
                hint=f"`agentctl library show {name}` lists its versions, for --to; "
                f"`sudo agentctl library remove {name}` takes it away",
                code="no_earlier_version",
            )
        return entry.back_to(Records().copy(entry, version).version)

    return _edit("library.rollback", name, plan)


def remove(name: str) -> Changed:
    return _edit("library.remove", name, lambda entry, _: entry.giving(None))


def _edit(command: str, name: str, plan: Callable[[Entry, Members], Entry]) -> Changed:
    Records().entry(name)
    return change(command, name, lambda it, members: plan(it or Records().entry(name), members))


def _give(
    version: str, labels: Labels | None, canary: int | None, entry: Entry, members: Members
) -> Entry:
    return rolled_out(entry, Records().copy(entry, version).version, labels, canary, members)


def _relabel(labels: Labels, entry: Entry, members: Members) -> Entry:
    size = entry.canary.size if entry.canary else None
    return rolled_out(_live(entry), entry.latest.version, labels, size, members)


def _live(entry: Entry) -> Entry:
    if entry.is_removed:
        raise BadInput(
            f"{entry.name!r} is no longer given to any agent",
            hint=f"add it again, or run `sudo agentctl library rollback {entry.name}`",
            code="unknown_entry",
        )
    return entry


def _fetched_again(entry: Entry, typed: Source) -> tuple[Copy, Origin]:
    old = entry.origin
    try:
        if typed.source:
            return fetch_named(entry.name, origin_of(typed.source, typed.ref, typed.path))
        if old.type != "lesson":
            wanted = origin_of(old.source, typed.ref or old.ref, typed.path or old.path)
            return fetch_named(entry.name, wanted)
        if not any(typed):
            from agentctl.admin.library.promotion import promoted_again

            return promoted_again(entry), old
        raise BadInput(
            f"{entry.name!r} is from the lesson {old.source}, which has no ref or path",
            hint="name a folder or a repository with --from",
        )
    except AgentctlError as error:
        if entry.canary:
            error.hint += f"; `--to {short(entry.canary.version)}` uses the canary's own version"
        raise

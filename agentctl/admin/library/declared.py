"""A manifest's `library:` section: fetched and checked whole before anything is written."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from agentctl.admin.library.changes import (
    affected_by,
    audited,
    holding,
    is_stored,
    members_of,
    rolled_out,
)
from agentctl.admin.library.form import check_content
from agentctl.admin.library.sources import fetch_named, origin_of
from agentctl.admin.library.team import Members, warnings_about
from agentctl.apply.result import ApplyResult, Change, differences, leaves
from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.figures import counted
from agentctl.core.problems import Problem
from agentctl.fleet.audit import record_change
from agentctl.store.ledger.files import Ledger
from agentctl.store.ledger.manifest import LibraryItem, Manifest
from agentctl.store.ledger.roster import Member, Roster, has_labels
from agentctl.store.library.content import check_name, short
from agentctl.store.library.copies import Copy
from agentctl.store.library.entries import Entry, Origin
from agentctl.store.library.records import Library, Records

_FETCHES_AT_ONCE = 4


class _Step(NamedTuple):
    before: Entry | None
    after: Entry
    # Content that is not stored yet.
    copies: list[Copy]


class Declared:
    """With a `selector`, only the entries that reach no agent outside it are changed."""

    def __init__(self, manifest: Manifest, prune: bool, selector: Mapping[str, str]) -> None:
        self._manifest, self._selector, self._records = manifest, selector, Records()
        self._items = manifest.library or {}
        has_section = manifest.library is not None
        self._prune = prune and has_section
        self._members = _members_after(manifest, prune, selector) if has_section else {}
        with ThreadPoolExecutor(_FETCHES_AT_ONCE) as pool:
            self._fetched = dict(zip(self._items, pool.map(self._fetch, self._items), strict=True))
        self._is_written = False
        self._plan()

    @contextmanager
    def written(self, dry_run: bool) -> Iterator[None]:
        """Write the ledger inside this. If that fails, the library is put back."""
        if dry_run or not self._steps:
            yield
            return
        with Ledger().locked():
            self._plan()
            for before, after, _ in self._steps:
                record_change(
                    "library.manifest", affected_by(before, after, self._members), audited(after)
                )
            try:
                for _, after, copies in self._steps:
                    self._records.put(after, copies)
                yield
            except BaseException:
                for before, after, _ in self._steps:
                    with suppress(AgentctlError):
                        self._records.put_back(after.name, before)
                raise
        self._is_written = True

    def library(self) -> Library:
        """As it is once this is written, whether or not it has been."""
        library = Library()
        for _, after, copies in () if self._is_written else self._steps:
            library.assume(after, copies)
        return library

    def result(self) -> ApplyResult:
        changes = [self._described(step.before, step.after) for step in self._steps]
        affected = {
            name
            for before, after, _ in self._steps
            for name in affected_by(before, after, self._members)
        }
        warnings = list(self._warnings)
        if others := sorted(affected - self._manifest.agents.keys()):
            message = (
                f"the library's changes also reach {counted(len(others), 'agent')} "
                f"that the manifest does not name, such as {others[0]}"
            )
            warnings.append(
                Problem("self", "needs_apply", message, "run `sudo agentctl apply all`")
            )
        return ApplyResult(changes=changes, warnings=warnings)

    def _fetch(self, name: str) -> tuple[Copy, Origin] | None:
        try:
            return _fetch(name, self._items[name], self._manifest.folder)
        except AgentctlError as error:
            error.message = f"library.{name[:80]}: {error.message}"
            raise

    def _plan(self) -> None:
        steps = [self._step(name, item) for name, item in self._items.items()]
        if self._prune:
            # A broken record is not pruned: the rollout names it.
            unnamed = [it for it in Library().entries.values() if it.name not in self._items]
            steps += [_Step(it, it.giving(None), []) for it in unnamed if not it.is_removed]
        self._steps: list[_Step] = []
        self._warnings: list[Problem] = []
        for before, after, copies in steps:
            is_change = bool(copies) or after != before
            if self._is_inside(before) and self._is_inside(after):
                self._steps += [_Step(before, after, copies)] if is_change else []
                self._warnings += warnings_about(after, self._members)
            elif is_change:
                message = f"{after.name}: left as it was, since it may reach agents outside -l"
                hint = "apply the manifest without -l to change it"
                self._warnings.append(Problem("self", "outside_selector", message, hint))

    def _step(self, name: str, item: LibraryItem) -> _Step:
        before = self._records.find(name)
        if fetched := self._fetched[name]:
            copy, entry = fetched[0], holding(before, *fetched)
        else:
            entry = self._records.entry(name)
            copy = self._records.copy(entry, item.version or "")
        after = rolled_out(entry, copy.version, item.labels, item.canary, self._members)
        return _Step(before, after, [] if is_stored(self._records, before, copy) else [copy])

    def _is_inside(self, entry: Entry | None) -> bool:
        return not entry or entry.is_removed or self._selector.items() <= entry.labels.items()

    def _described(self, before: Entry | None, after: Entry) -> Change:
        old, new = _lines(before), _lines(after)
        return Change(
            agent=None,
            action="delete" if not new else "update" if old else "create",
            target=str(self._records.path(after.name)),
            diff=differences(old, new),
        )


def _fetch(name: str, item: LibraryItem, folder: Path) -> tuple[Copy, Origin] | None:
    """None if it names a version that is held."""
    check_name(name)
    if not item.source:
        if item.version and not (item.ref or item.path):
            return None
        raise BadInput("it has no `source`", hint="give it one, or just a `version` that is held")
    copy, origin = fetch_named(name, origin_of(item.source, item.ref, item.path, folder))
    if not copy.version.startswith(item.version or ""):
        raise BadInput(
            f"it is pinned to {item.version}, but {origin.source} has {short(copy.version)}",
            hint="change the pin; or, for a version that is held, leave out the source",
            code="pin_mismatch",
        )
    check_content(copy, item.vouch)
    return copy, origin


def _members_after(manifest: Manifest, prune: bool, selector: Mapping[str, str]) -> Members:
    """The ledger's agents once the manifest is written."""
    roster, named = Roster(), manifest.agents.keys() - {"self"}
    roster.members = {
        name: member
        for name, member in roster.members.items()
        if not (prune and named and has_labels(member, selector))
    } | {name: Member.of(name, manifest.agents[name]) for name in named}
    return members_of(roster)


def _lines(entry: Entry | None) -> list[str]:
    if not entry or entry.is_removed:
        return []
    shown = {"version": entry.current, "canary": entry.canary, "labels": entry.labels}
    # By way of JSON, where a tuple is a list.
    return list(leaves(msgspec.json.decode(msgspec.json.encode(shown | {"origin": entry.origin}))))

"""Reading the ledger's history, and going back in it."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from agentctl.admin.agents import Edited, resolved, settled
from agentctl.admin.editor import Editor
from agentctl.apply.result import differences, leaves
from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.core.times import now
from agentctl.store.heartbeats import changed_at
from agentctl.store.ledger.checking import Versioned
from agentctl.store.ledger.entries import AgentEntry, HostEntry, OwnEntry, ThisHostEntry
from agentctl.store.ledger.files import SELF, THIS_HOST, Ledger, agent_in, file_of, parsed
from agentctl.store.ledger.history import Cause, Edit, Record, hand_edits
from agentctl.store.ledger.manifest import check_entries
from agentctl.store.ledger.roster import unknown_agent


class Item(Struct, frozen=True, kw_only=True):
    """What one change did to one file."""

    # None for an edit by hand that no command has recorded yet.
    change: int | None
    at: str
    person: str | None
    command: str | None
    cause: Cause
    # None for a host's entry, or `host.yaml`.
    agent: str | None
    file: str
    action: Literal["create", "update", "delete"]
    # None for no entry, or a broken one.
    before: dict[str, Any] | None
    after: dict[str, Any] | None
    diff: list[str]
    restores: int | None


class _Step(NamedTuple):
    """Back to the text before `edit`, which is that after the change `to`."""

    edit: Edit
    to: int


def items(name: str | None, since: str | None, problems: Problems) -> Iterator[Item]:
    """Newest first. With no name: the ledger's, or where there is none the caller's own."""
    ledger, name = Ledger(), None if name in (None, "all") else resolved(str(name))
    is_own = name == SELF or not (name or ledger.texts() or (ledger.folder / "history").exists())
    wanted = name and name != SELF and {file_of("agent", name), file_of("host", name)}
    history, present = ledger.history(is_own), ledger.texts(is_own)
    records = history.newest_first(problems)
    is_known = not wanted or bool(wanted & present.keys())

    def each() -> Iterator[tuple[Record, Edit]]:
        for edit in _unrecorded(ledger, is_own, problems):
            at = changed_at(ledger.path(edit.file)) or now()
            yield Record(change=0, at=at, cause="hand", edits=()), edit
        yield from ((record, edit) for record in records for edit in record.edits)

    for record, edit in each():
        if not wanted or edit.file in wanted:
            is_known = True
            if record.at >= (since or ""):
                yield _item(record, edit)
    if not is_known:
        raise unknown_agent(str(name), ledger.agent_names())


def roll_back(name: str, to: int | None, dry_run: bool) -> tuple[Edited, int | None]:
    """Also gives the change that is undone, unless `to` is given."""
    name = name if name == "all" else resolved(name)
    ledger, is_own = Editor("agents.rollback", {"agent": name, "to": to}), name == SELF
    only = None if name == "all" else file_of("agent", name)
    with nullcontext() if dry_run else ledger.locked(name):
        records = _with_hand_edits(ledger, is_own, dry_run)
        steps = _last_step(records, only) if to is None else _steps_to(records, only, to)
        is_gone = not steps and only and ledger.text(only) is None and not is_own
        if is_gone and not any(_of_agents(it, only) for it in ledger.history().whole()):
            raise unknown_agent(name, ledger.agent_names())
        if not steps and to is None:
            raise BadInput(
                f"there is no change of {'any agent' if not only else repr(name)} left to undo",
                hint=f"`agentctl agents history {name}` shows them, and --to goes to any one",
                code="nothing_to_undo",
            )
        entries = {str(agent_in(step.edit.file)): _entry_before(step) for step in steps}
        check_entries(ledger, entries, ledger.host_names())
        edits = [_undoing(ledger, *pair) for pair in zip(steps, entries.values(), strict=True)]
        # A plain rollback is recorded even so, or the next would not get any further.
        edits = [edit for edit in edits if to is None or edit.before != edit.after]
        if not dry_run:
            ledger.commit(edits)
    changed = [str(agent_in(edit.file)) for edit in edits]
    undone = steps[0].to + 1 if to is None else None
    return settled(ledger, entries, changed, dry_run), undone


def _unrecorded(ledger: Ledger, is_own: bool, problems: Problems) -> list[Edit]:
    try:
        return ledger.unrecorded(is_own)
    except AgentctlError as error:
        problems.error(error)
        return []


def _with_hand_edits(ledger: Editor, is_own: bool, dry_run: bool) -> Iterator[Record]:
    history = ledger.history(is_own)
    if not dry_run:
        ledger.notice(is_own)
    elif edits := hand_edits(seen := history.seen(present := ledger.texts(is_own)), present):
        yield Record(change=seen.last + 1, cause="hand", edits=tuple(edits))
    yield from history.whole()


def _last_step(records: Iterable[Record], only: str | None) -> list[_Step]:
    """What a rollback has undone is passed over, so that the next goes further back."""
    restored: dict[str, int] = {}
    for record in records:
        steps = []
        for edit in _of_agents(record, only):
            if record.change > restored.get(edit.file, record.change):
                continue
            if edit.restores is not None:
                restored[edit.file] = edit.restores
            # The next apply would only fill that model in again.
            elif record.cause != "back-fill" and not _is_cosmetic(record, edit):
                steps.append(_Step(edit, record.change - 1))
        if steps:
            return steps
    return []


def _steps_to(records: Iterable[Record], only: str | None, to: int) -> list[_Step]:
    steps: dict[str, _Step] = {}
    last = 0
    for record in takewhile(lambda it: it.change >= to, records):
        last = max(last, record.change)
        if record.change > to:
            steps |= {edit.file: _Step(edit, to) for edit in _of_agents(record, only)}
    if to > last:
        raise BadInput(
            f"there is no change {to} in the history",
            hint="`agentctl agents history` shows their numbers",
            code="unknown_change",
        )
    return list(steps.values())


def _of_agents(record: Record, only: str | None) -> list[Edit]:
    return [it for it in record.edits if agent_in(it.file) and only in (None, it.file)]


def _is_cosmetic(record: Record, edit: Edit) -> bool:
    if record.cause != "hand" or (before := _fields(edit.file, edit.before)) is None:
        return False
    return before == _fields(edit.file, edit.after)


def _entry_before(step: _Step) -> AgentEntry | None:
    file, text = step.edit.file, step.edit.before
    source = f"the entry of {agent_in(file)!r} as it was after change {step.to}"
    try:
        return (
            None if text is None else parsed(OwnEntry if file == SELF else AgentEntry, text, source)
        )
    except BadInput as error:
        error.hint = "go to another with --to; `agentctl agents history` shows their numbers"
        raise


def _undoing(ledger: Ledger, step: _Step, entry: AgentEntry | None) -> Edit:
    """The old text itself, unless that would lose a comment that was written since."""
    file, after = step.edit.file, step.edit.before
    present = ledger.text(file)
    if entry and present != step.edit.after and _fields(file, present) is not None:
        after = ledger.rendered(file, entry)
    return Edit(file=file, before=present, after=after, restores=step.to)


def _item(record: Record, edit: Edit) -> Item:
    before, after = (_fields(edit.file, text) for text in (edit.before, edit.after))
    lines = [list(leaves(fields)) for fields in (before, after)]
    if before == after or (edit.before and before is None) or (edit.after and after is None):
        lines = [(text or "").splitlines() for text in (edit.before, edit.after)]
    return Item(
        change=record.change or None,
        at=record.at,
        person=record.person,
        command=record.command and record.command.replace(".", " "),
        cause=record.cause,
        agent=agent_in(edit.file),
        file=f"{edit.file}.yaml",
        action="create" if edit.before is None else "delete" if edit.after is None else "update",
        before=_redacted(before),
        after=_redacted(after),
        diff=differences(*lines),
        restores=edit.restores,
    )


def _fields(file: str, text: str | None) -> dict[str, Any] | None:
    kinds: dict[str, type[Versioned]] = {SELF: OwnEntry, THIS_HOST: ThisHostEntry}
    kind = kinds.get(file, AgentEntry if agent_in(file) else HostEntry)
    with suppress(AgentctlError):
        if text is not None:
            given = parsed(kind, text, file).given()
            return {key: value for key, value in given.items() if key != "schema"}
    return None


def _redacted(value: Any) -> Any:
    """An edit by hand was never checked for secrets."""
    if isinstance(value, dict):
        return {key: _redacted(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_redacted, value))
    return redact(value) if isinstance(value, str) else value

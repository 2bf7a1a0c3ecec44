"""What the `agents` commands do to the ledger. No file in a home changes until `apply`."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from agentctl.apply.variables import model_variables, variables_of
from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.home import Home
from agentctl.core.problems import Problem
from agentctl.fleet.local import home_of
from agentctl.model.budget import NIGHT_TASK, REVIEW_TASK
from agentctl.model.route import home_for
from agentctl.runtimes import RUNTIMES, runtimes_of
from agentctl.runtimes.table import Runtime
from agentctl.runtimes.variables import Choice, as_sent, choose
from agentctl.store.ledger.checking import checked
from agentctl.store.ledger.entries import AgentEntry
from agentctl.store.ledger.files import Ledger, file_of
from agentctl.store.ledger.keys import value_at, with_value
from agentctl.store.ledger.manifest import check_entries
from agentctl.store.ledger.roster import (
    UNKNOWN_LABEL,
    Member,
    Roster,
    has_labels,
    unknown_agent,
    valid_name,
    why_none_match,
)
from agentctl.store.ledger.settings import needs_apply
from agentctl.store.places import leftovers_path

if TYPE_CHECKING:
    from agentctl.admin.editor import Editor
    from agentctl.store.ledger.leftovers import Due


class ModelUse(Struct):
    runtime: str
    # `session`, `review`, `dream`, or `job NAME`.
    where: str
    model: str | None
    why: str


class Listing(NamedTuple):
    entries: dict[str, AgentEntry]
    errors: list[Problem]
    warnings: list[Problem]


class Edited(NamedTuple):
    # Each agent that was meant, as it now is. None for one that is removed.
    entries: Mapping[str, AgentEntry | None]
    changed: list[str]
    # Their old places, which `apply` cleans.
    left: Sequence["Due"] = ()
    # Those of other hosts, which do not keep the change from being made here.
    errors: Sequence[Problem] = ()


class Selector(NamedTuple):
    labels: Mapping[str, str] = {}
    runtime: str | None = None


def add(name: str, fields: Mapping[str, Any]) -> Edited:
    valid_name(name)
    entry = _checked(name, fields)
    ledger = _editor("add", entry.given() | {"schema": None})
    with ledger.locked():
        if ledger.agent_path(name).exists():
            raise BadInput(
                f"the ledger already has an agent {name!r}",
                hint=f"change it with `agentctl agents set {name} KEY VALUE`",
                code="agent_exists",
            )
        check_entries(ledger, {name: entry}, ledger.host_names())
        ledger.put_agent(name, entry)
    return Edited({name: entry}, [name])


def change(
    name: str,
    key: str,
    text: str | None,
    selector: Selector | None = None,
    dry_run: bool = False,
    adds: bool = False,
) -> Edited:
    """None unsets the key. Every entry is checked before any is written."""
    labels, runtime = selector = selector or Selector()
    if name != "all" and (labels or runtime):
        raise BadInput(
            f"-l and --runtime narrow `all`, not {name!r}", hint="ask for `all`, or leave them out"
        )
    options = {"key": key, "value": text, "labels": labels, "runtime": runtime}
    options |= {"add": "yes"} if adds else {}
    ledger, name = _editor("unset" if text is None else "set", options), resolved(name)
    with nullcontext() if dry_run else ledger.locked(name):
        before = _selected(ledger, selector) if name == "all" else {name: ledger.agent(name)}
        after = {each: _with(each, entry, key, text) for each, entry in before.items()}
        if adds:
            after = {each: _joined(each, before[each], it, key) for each, it in after.items()}
        changed = {each: it for each, it in after.items() if it.given() != before[each].given()}
        if changed:
            check_entries(ledger, changed, ledger.host_names())
        if changed and not dry_run:
            ledger.put({file_of("agent", each): entry for each, entry in changed.items()})
    moved = [
        n for n, it in changed.items() if (it.host, it.user) != (before[n].host, before[n].user)
    ]
    return settled(ledger, after, moved, dry_run)._replace(changed=list(changed))


def remove(name: str) -> Edited:
    ledger, name = _editor("remove"), resolved(name)
    with ledger.locked(name):
        if not os.path.lexists(ledger.agent_path(name)):
            raise unknown_agent(name, ledger.agent_names())
        ledger.put_agent(name, None)
    return settled(ledger, {name: None}, [name], False)


def settled(
    ledger: "Editor", entries: Mapping[str, AgentEntry | None], changed: list[str], dry_run: bool
) -> Edited:
    """What follows a change that may have moved or removed these agents."""
    if dry_run or not (names := set(changed) - {"self"}):
        return Edited(entries, changed)
    from agentctl.admin.cleanup import forget_copies, still_left

    errors = forget_copies(ledger, names)
    # `apply --remove` may have come first, and then there is nothing to keep saying.
    look = not errors and not any(entries[name] for name in names)
    return Edited(entries, changed, still_left(ledger, names, look), errors)


def entry_of(name: str) -> AgentEntry:
    return Ledger().agent(resolved(name))


def listing(labels: Mapping[str, str]) -> Listing:
    ledger, found = Ledger(), Listing({}, [], [])
    known = []
    for name in [*ledger.agent_names(), "self"]:
        try:
            if entry := ledger.find_agent(name):
                known.append(entry.labels)
                if has_labels(entry, labels):
                    found.entries[name] = entry
        except AgentctlError as error:
            found.errors.append(Problem(name, error.code, error.message, error.hint))
    if cause := why_none_match(labels, known):
        found.warnings.append(Problem("all", UNKNOWN_LABEL, cause))
    if os.path.exists(leftovers_path(ledger.folder)):
        from agentctl.store.ledger.leftovers import reminders

        found.warnings.extend(reminders(Roster(), "all", labels))
    found.warnings.extend(ledger.unfinished())
    return found


def resolved(name: str) -> str:
    return Roster().own_name() if name == "self" and os.geteuid() else name


def model_uses(name: str, entry: AgentEntry) -> list[ModelUse]:
    runtimes = [RUNTIMES[entry.runtime]] if entry.runtime else runtimes_of(Home.of_caller())
    home, uses = _own_home(name, entry, runtimes), []
    for runtime in (each for each in runtimes if not each.is_read_only):
        variables = model_variables(entry, runtime)
        review, job = (choose(runtime, key, variables) for key in ("skill_model", "cron_model"))
        places = {"session": choose(runtime, "model", variables)}
        for where, task, choice in ("review", REVIEW_TASK, review), ("dream", NIGHT_TASK, job):
            by_command = Choice(choice.model, f"{choice.why}; called through model_command")
            places[where] = (
                by_command if entry.model_command else _sent(runtime, choice, home, task)
            )
        for each in entry.crons:
            choice = Choice(each.model, "the job names it") if each.model else job
            places[f"job {each.name}"] = _sent(runtime, choice, home, NIGHT_TASK)
        uses += [ModelUse(runtime.name, where, *choice) for where, choice in places.items()]
    return uses


def waits_for_apply(entries: Iterable[AgentEntry], key: str) -> bool:
    """Another host has only the copy that `apply` gave it."""
    key = key.partition(".")[0].strip().lower().replace("-", "_")
    if key == "labels":
        from agentctl.store.library.records import Records

        # The library goes by them.
        if Records().names():
            return True
    here = cache(lambda: Roster().here.name)
    return any(
        (entry.host is not None and entry.host != here()) or needs_apply(key, key in entry.given())
        for entry in entries
    )


def _own_home(name: str, entry: AgentEntry, runtimes: Sequence[Runtime]) -> Home | None:
    """None for another user's, in which no path may be opened."""
    if name != "self" and (not os.geteuid() or name != Roster().own_name()):
        return None
    home = home_of(Member.of(name, entry), Home.of_caller())
    return replace(home, env={**home.env, **variables_of(entry, runtimes, home)})


def _sent(runtime: Runtime, choice: Choice, home: Home | None, task: str) -> Choice:
    if home is None:
        if choice.model and choice.model == runtime.default_skill_model:
            return Choice(choice.model, f"{choice.why}; {runtime.access.ALIAS_RULE}")
        return choice
    # `doctor` says what is wrong with an `env_file`.
    with suppress(AgentctlError):
        home = home_for(home, runtime.name, task)
    model, why = as_sent(runtime, choice, home)
    obstacle = runtime.access.against_model(home, model) if model else None
    return Choice(model, f"{why}; but {obstacle.message}" if obstacle else why)


def _editor(command: str, options: Mapping[str, object] | None = None) -> "Editor":
    from agentctl.admin.editor import Editor

    return Editor(f"agents.{command}", options)


def _selected(ledger: Ledger, selector: Selector) -> dict[str, AgentEntry]:
    runtime = checked(AgentEntry, {"runtime": selector.runtime}, "--runtime").runtime
    entries = {}
    for name in ledger.agent_names():
        try:
            entries[name] = ledger.agent(name)
        except AgentctlError as error:
            error.message = f"changed nothing, since {name!r} may be meant too: {error.message}"
            raise
    labelled = {name: it for name, it in entries.items() if has_labels(it, selector.labels)}
    if found := {name: it for name, it in labelled.items() if runtime in (None, it.runtime)}:
        return found
    which = "with those labels " if selector.labels else ""
    raise BadInput(
        why_none_match(selector.labels, [entry.labels for entry in entries.values()])
        or (f"no agent {which}runs {runtime}" if labelled else "the ledger has no agent"),
        hint="run `agentctl agents list` to see the agents, or use `self`",
        code="unknown_agent",
    )


def _with(name: str, entry: AgentEntry, key: str, text: str | None) -> AgentEntry:
    try:
        fields = with_value(entry.given(), key, text)
    except BadInput as error:
        if name != "self":
            error.message = f"for {name!r}, {error.message}"
        raise
    return _checked(name, fields)


def _joined(name: str, before: AgentEntry, after: AgentEntry, key: str) -> AgentEntry:
    """With the rules that the key had, and then its new ones."""
    if not re.fullmatch(r"permissions\.(allow|deny)", key.strip(), re.IGNORECASE):
        raise BadInput(
            f"--add is for `permissions.allow` and `permissions.deny`, not {key!r}",
            hint="leave it out to replace the value",
        )
    rules = [rule for it in (before, after) for rule in value_at(it.given(), key) or ()]
    return _with(name, after, key, json.dumps(rules, ensure_ascii=False))


def _checked(name: str, fields: Mapping[str, Any]) -> AgentEntry:
    return checked(AgentEntry, fields, f"that for {name!r}")

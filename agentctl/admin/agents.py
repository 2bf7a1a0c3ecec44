"""What the `agents` commands do to the ledger. No file in a home changes until `apply`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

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
from agentctl.store.ledger.files import Ledger
from agentctl.store.ledger.keys import with_value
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


class EditedEntry(NamedTuple):
    entry: AgentEntry
    is_changed: bool
    errors: list[Problem]


def add(name: str, fields: Mapping[str, Any]) -> AgentEntry:
    ledger = Ledger()
    valid_name(name)
    entry = _checked(name, fields)
    with ledger.locked():
        if ledger.agent_path(name).exists():
            raise BadInput(
                f"the ledger already has an agent {name!r}",
                hint=f"change it with `agentctl agents set {name} KEY VALUE`",
                code="agent_exists",
            )
        _store(ledger, name, entry)
    return entry


def change(name: str, key: str, text: str | None) -> EditedEntry:
    """None unsets the key."""
    ledger, name = Ledger(), resolved(name)
    with ledger.locked(name):
        before = ledger.agent(name)
        after = _checked(name, with_value(before.given(), key, text))
        if is_changed := after.given() != before.given():
            _store(ledger, name, after)
    return EditedEntry(
        after, is_changed, _left(name, before.host) if after.host != before.host else []
    )


def remove(name: str) -> list[Problem]:
    """Gives the errors of another host, which do not keep the entry here."""
    ledger, name = Ledger(), resolved(name)
    with ledger.locked(name):
        if not os.path.lexists(ledger.agent_path(name)):
            raise unknown_agent(name, ledger.agent_names())
        member = _last_known(name) if name != "self" else None
        ledger.put_agent(name, None)
    return _left(name, member.host) if member else []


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


def waits_for_apply(entry: AgentEntry, key: str) -> bool:
    """Another host has only the copy that `apply` gave it."""
    key = key.partition(".")[0].strip().lower().replace("-", "_")
    is_elsewhere = entry.host is not None and entry.host != Roster().here.name
    return is_elsewhere or needs_apply(key, key in entry.given())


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


def _last_known(name: str) -> Member | None:
    roster = Roster()
    return roster.members.get(name) or next((m for m in roster.guesses() if m.name == name), None)


def _left(name: str, host: str | None) -> list[Problem]:
    from agentctl.admin.remote import remove_copy

    return remove_copy(name, host)


def _checked(name: str, fields: Mapping[str, Any]) -> AgentEntry:
    return checked(AgentEntry, fields, f"that for {name!r}")


def _store(ledger: Ledger, name: str, entry: AgentEntry) -> None:
    check_entries(ledger, {name: entry}, ledger.host_names())
    ledger.put_agent(name, entry)

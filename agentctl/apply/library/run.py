"""Bringing the copies of this user's home in line.

The order is safe to stop anywhere: what goes is deleted, then the record is written, and then
what comes. So the record knows of every file that apply has put there. A pause is not consulted,
since it stops the loop, and this is the operator's hand.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from msgspec.structs import replace

from agentctl.apply.desired import folders_to_set_up
from agentctl.apply.library.changes import described
from agentctl.apply.library.forms import Folder
from agentctl.apply.library.plan import Action, LibraryPlan
from agentctl.apply.library.writing import take
from agentctl.apply.result import Change
from agentctl.apply.spec import Spec
from agentctl.core.errors import AgentctlError
from agentctl.core.figures import counted
from agentctl.core.home import Home
from agentctl.core.locks import locked
from agentctl.core.problems import Problems
from agentctl.core.times import now
from agentctl.core.writes import replace_file
from agentctl.runtimes import RUNTIMES
from agentctl.store.applied import read_record
from agentctl.store.environment import applied_variables
from agentctl.store.library import held_path
from agentctl.store.library.installed import Held, Record, Step, read_held, render_held

_LOCK_SECONDS = 20
_MOST_STEPS_AN_ENTRY = 100


def install(spec: Spec, home: Home, problems: Problems) -> Iterator[Change]:
    """Yields each change once it is made. A copy that fails is an error, and the rest go on."""
    if (wanted := spec.library) is None:
        return
    for name in spec.runtimes if wanted.copies else ():
        if RUNTIMES[name].is_read_only:
            missed = counted(len(wanted.copies), "library entry", "library entries")
            problems.warn("library_not_installed", f"left out {missed}: agentctl only reads {name}")
    is_recorded = os.path.lexists(held_path(home.path))
    strays = [] if is_recorded else _marked(_folders(spec, home, ()))
    if not (wanted.copies or is_recorded or strays):
        return
    # The lock of lessons, which share files and names with copies.
    with nullcontext() if spec.dry_run else locked(home.path, "writes", _LOCK_SECONDS):
        record = read_held(home.path)
        plan = LibraryPlan(wanted, record.copies or strays, problems)
        plan.fill(_folders(spec, home, record.copies))
        if spec.dry_run:
            actions = [it for it in (*plan.removals, *plan.installs) if it.found or it.files]
            yield from (described(home.agent, it, with_text=True) for it in actions)
        else:
            yield from _carry_out(plan, record, home, problems)


def _marked(folders: Sequence[Folder]) -> list[Held]:
    """The memories of a lost record. One counts as whole only if it is just what is wanted."""
    return [
        Held(
            name=note.memory.name,
            kind="memory",
            version="",
            runtime=folder.runtime.name,
            state="edited",
            root=str(folder.root),
            path=str(note.path),
            project=note.project,
        )
        for folder in folders
        for note in folder.runtime.authoring.notes(folder.home, Problems(folder.home.agent))
        if note.is_copy
    ]


def _folders(spec: Spec, home: Home, held: Sequence[Held]) -> list[Folder]:
    """For the library alone, those of the last apply: the entry may have changed since."""
    variables = applied_variables(home.path) if spec.is_library_only else spec.variables
    workspace = home.workspace if spec.member.workspace else home.path
    home = replace(home, env={**home.env, **variables}, workspace=workspace)
    if not spec.is_library_only:
        runtimes = [RUNTIMES[name] for name in spec.writable_runtimes]
        return [Folder(it, folder) for it in runtimes for folder in folders_to_set_up(it, home)]
    applied = [(it.runtime, it.root) for it in read_record(home.path)]
    return [
        Folder(RUNTIMES[name], RUNTIMES[name].in_folder(home, Path(root)))
        for name, root in dict.fromkeys(applied or ((it.runtime, it.root) for it in held))
        if name in RUNTIMES
    ]


def _carry_out(
    plan: LibraryPlan, record: Record, home: Home, problems: Problems
) -> Iterator[Change]:
    def write(copies: list[Held]) -> None:
        nonlocal record
        copies = sorted(copies, key=lambda it: (it.name, it.root, it.path))
        if copies != record.copies:
            record = Record(copies=copies, timeline=_timeline(record.timeline, copies))
            replace_file(held_path(home.path), render_held(home.path, record))

    def is_taken(action: Action) -> bool:
        try:
            take(action)
        except AgentctlError as error:
            problems.error(error)
            return False
        return True

    staying = []
    for action in plan.removals:
        if not is_taken(action):
            staying.append(action.held)
        elif action.found:
            yield described(home.agent, action, with_text=False)
    unfinished = {(it.held.path, it.held.name): it.found for it in plan.installs}

    def held_now() -> list[Held]:
        found = ((it, unfinished.get((it.path, it.name))) for it in plan.held)
        return [*staying, *(replace(it, replaced=old) if old else it for it, old in found)]

    write(held_now())
    for action in plan.installs:
        if is_taken(action):
            del unfinished[action.held.path, action.held.name]
            yield described(home.agent, action, with_text=False)
    write(held_now())


def _timeline(earlier: Sequence[Step], copies: Sequence[Held]) -> list[Step]:
    steps: dict[str, list[Step]] = {}
    for step in earlier:
        steps.setdefault(step.name, []).append(step)
    versions = {it.name: it.version or None for it in copies if it.is_copy or it.state == "source"}
    for name in {*steps, *versions}:
        own = steps.setdefault(name, [])
        if not own or own[-1].version != versions.get(name):
            own.append(Step(name, versions.get(name), now()))
    kept = (it for own in steps.values() for it in own[-_MOST_STEPS_AN_ENTRY:])
    return sorted(kept, key=lambda it: (it.at, it.name))

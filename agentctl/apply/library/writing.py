"""Carrying out one action. Each file is compared with the plan once more before it is replaced."""

import os
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

from agentctl.apply.library.plan import Action, note_in
from agentctl.core.errors import AgentctlError
from agentctl.core.scratch import clear_scratch, put_in_place
from agentctl.core.writes import replace_file, storing, sync_folder
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.authoring import Drafts
from agentctl.runtimes.copies import digests_now, skill_digests
from agentctl.store.library.copies import MAIN_FILE


class ChangedSincePlan(AgentctlError):
    code = "changed_since_plan"

    def __init__(self, what: object) -> None:
        super().__init__(
            f"left {what} alone: it changed after the plan was made", hint="apply again"
        )


def take(action: Action) -> None:
    with storing(Path(action.held.path)):
        (_write_skill if action.held.kind == "skill" else _write_memory)(action)


def _write_skill(action: Action) -> None:
    held, found, files, old, _ = action
    folder, main = Path(held.path).parent, MAIN_FILE["skill"]

    def check(name: str) -> None:
        if skill_digests(folder, [name]).get(name) != found.get(name):
            raise ChangedSincePlan(folder / name)

    # SKILL.md goes first and comes last, so that no runtime finds a skill without its files.
    for name in sorted(found.keys() - files.keys(), key=lambda it: it != main):
        check(name)
        (folder / name).unlink()
    earlier = {*old.files, *old.replaced} if old else ()
    for inner in sorted({it for name in earlier for it in Path(name).parents}, reverse=True):
        _remove_if_empty(folder, inner)
    for name in sorted(files, key=lambda it: it == main):
        path, file = folder / name, files[name]
        check(name)
        if found.get(name) != held.files[name]:
            path.parent.mkdir(parents=True, exist_ok=True)
            mode = 0o755 if file.is_executable else 0o644
            put_in_place(path, file.content, mode, partial(check, name))
        elif bool(path.stat().st_mode & 0o100) != file.is_executable:
            path.chmod(0o755 if file.is_executable else 0o644)
    # Or a power cut could bring back a version that the record has forgotten.
    for changed in {(folder / name).parent for name in found}:
        with suppress(FileNotFoundError, NotADirectoryError):
            sync_folder(changed)


def _remove_if_empty(top: Path, inner: Path) -> None:
    if any(os.path.islink(top / it) for it in (inner, *inner.parents)):
        return
    clear_scratch(top / inner)
    with suppress(OSError):
        # What Python made of the copy's scripts.
        if os.listdir(top / inner) == ["__pycache__"]:
            shutil.rmtree(top / inner / "__pycache__")
        (top / inner).rmdir()


def _write_memory(action: Action) -> None:
    held, path, drafts = action.held, Path(action.held.path), Drafts()
    clear_scratch(path.parent, path.name)
    if not (action.found or action.files):
        return
    authoring, without = RUNTIMES[held.runtime].authoring, Drafts()
    authoring.put_note(drafts, path, held.name, note_in(action.files))
    if action.found:
        authoring.put_note(without, path, held.name, None)
    if digests_now(held) != action.found:
        raise ChangedSincePlan(path)
    expected = dict(drafts.before)

    def check(file: Path) -> None:
        (now := Drafts()).read(file)
        if now.before[file] != expected[file]:
            raise ChangedSincePlan(file)

    # A line of an index is found by its note, so none may be there while the note changes.
    indexes = [it for it, after in drafts.after.items() if it != path and after != expected[it]]
    steps = [(it, without.after[it]) for it in indexes if action.found]
    for file, after in (*steps, *((it, drafts.after[it]) for it in (path, *indexes))):
        if after == expected[file]:
            continue
        if after is None:
            check(file)
            file.unlink()
        else:
            replace_file(file, after, mode=0o644, check=partial(check, file))
        expected[file] = after

"""Which copies go in, which come out, and which are left alone. Nothing here writes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.apply.library.forms import Folder, Form, form_of
from agentctl.apply.library.own import Own, Owned
from agentctl.apply.result import DRIFT
from agentctl.apply.spec import Wanted
from agentctl.core.errors import AgentctlError, Unreadable
from agentctl.core.problems import Problems
from agentctl.core.times import now
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.authoring import Drafts, NoPlace
from agentctl.runtimes.copies import Copies, digests_now, skill_digests, state_of
from agentctl.store.library.copies import MAIN_FILE, Copy, File
from agentctl.store.library.installed import Held, State


class Action(NamedTuple):
    """With no `files`, the copy comes out."""

    held: Held
    # The digests of its files that are there now.
    found: dict[str, str]
    files: dict[str, File]
    # The copy that it replaces, or takes out.
    old: Held | None
    # Whether its file holds other text too, and so is neither made nor deleted.
    shares_file: bool = False

    @property
    def before(self) -> str | None:
        return self.old.version if self.old and self.found else None


class LibraryPlan:
    def __init__(self, wanted: Wanted, recorded: Sequence[Held], problems: Problems) -> None:
        self.removals: list[Action] = []
        self.installs: list[Action] = []
        # The record, once all is done.
        self.held: list[Held] = []
        self._wanted, self._problems, self._now = wanted, problems, now()
        # What a runtime's readers stumble over is for `doctor` to say.
        self._quiet = Problems(problems.agent)
        self._copies = Copies(recorded)
        self._by_folder = {(it.runtime, it.root, it.name): it for it in recorded}
        # The copies that nothing has asked for yet, and the places that something has.
        self._spare: dict[tuple[str, str], Held] = {}
        self._claimed: set[tuple[str, str]] = set()
        # Many memories may share a file, and its limit.
        self._drafts = Drafts()
        for it in recorded:
            if not wanted.covers(it.name) or it.runtime not in RUNTIMES:
                self.held.append(it)
            elif it.is_copy:
                self._spare[_place(it.path, it.name)] = it

    def fill(self, folders: Sequence[Folder]) -> None:
        copies = self._wanted.copies
        # Those that go first, so that their room is free.
        names = {it.name for it in copies}
        for place in [place for place, it in self._spare.items() if it.name not in names]:
            self._take_out(self._spare.pop(place))
        for folder in folders:
            owned = Owned(folder, self._copies, self._quiet)
            for copy in copies:
                self._consider(copy, folder, owned)
        while self._spare:
            self._take_out(self._spare.popitem()[1])

    def _consider(self, copy: Copy, folder: Folder, owned: Owned) -> None:
        root = str(folder.root)
        earlier = self._by_folder.get((folder.runtime.name, root, copy.name))
        held = Held(
            name=copy.name,
            kind=copy.kind,
            version=copy.version,
            runtime=folder.runtime.name,
            state="installed",
            root=root,
            path=root,
            promoted=copy.promoted,
            installed_at=self._since(earlier, copy),
            first_at=(earlier and earlier.first_at) or self._now,
        )
        if self._yields_to_lesson(copy, held, earlier, owned):
            return
        try:
            try:
                self._put_in(copy, held, form_of(copy, folder, self._quiet), owned)
            except OSError as error:
                raise Unreadable.because(error.filename or root, error) from error
        except NoPlace as error:
            self._leave_out(held, "no_place", earlier)
            self._drift(held, f"is left out: {error.message}", "correct that, and apply again")
        except AgentctlError as error:
            self._problems.error(error)
            if earlier and self._spare.pop(_place(earlier.path, earlier.name), None):
                self.held.append(earlier)

    def _since(self, earlier: Held | None, copy: Copy) -> str:
        is_same = earlier and earlier.version == copy.version
        return (earlier and is_same and earlier.installed_at) or self._now

    def _yields_to_lesson(self, copy: Copy, held: Held, earlier: Held | None, owned: Owned) -> bool:
        """The agent that an entry came from keeps its lesson, for as long as that is live."""
        origin = copy.promoted
        is_origin = origin and (origin.agent, origin.runtime) == (
            self._problems.agent,
            held.runtime,
        )
        name = origin.name if origin and is_origin else earlier and earlier.lesson
        if not name or not (lesson := owned.lesson(copy.kind, name)):
            return False
        held = replace(held, path=str(lesson.path), lesson=name)
        # The lesson may move on from the version. The library may not, or a rollback would miss it.
        was_source = not earlier or (earlier.state, earlier.version) == ("source", copy.version)
        if is_origin and (was_source or lesson.says(copy)):
            self.held.append(replace(held, state="source"))
        else:
            self._leave_to(lesson, held, earlier)
        return True

    def _put_in(self, copy: Copy, held: Held, form: Form, owned: Owned) -> None:
        """Raises NoPlace."""
        place = _place(form.path, copy.name)
        # Two folders may be linked to one.
        if place in self._claimed:
            return
        held = replace(held, path=str(form.path), project=form.project, files=form.digests)
        old = self._spare.get(place)
        found = digests_now(old) if old else {}
        if not old and (own := owned.namesake(copy, form) or owned.shared_lesson(copy)):
            earlier = self._by_folder.get((held.runtime, held.root, held.name))
            self._leave_to(own, replace(held, path=str(own.path), files={}), earlier)
            return
        if old and copy.kind == "skill":
            # A file that a person added may have the name of one that is new in this version.
            found |= skill_digests(form.path.parent, form.files.keys() - old.files.keys())
        if old and found != form.digests and state_of(old, found) == "edited":
            self._leave_edited(old, found, "delete it and apply again, to get the library's")
        else:
            was_cut_short = old and old.replaced
            if found != form.digests or was_cut_short or self._needs_repair(held, form):
                shares = copy.kind == "memory" and _put_note(self._drafts, held, form.files)
                self.installs.append(Action(held, found, form.files, old, shares))
            self.held.append(held)
        self._claimed.add(place)
        self._spare.pop(place, None)

    def _needs_repair(self, held: Held, form: Form) -> bool:
        """Of a copy whose text is whole: a script's mode, or a memory's line in an index."""
        if held.kind == "skill":
            return any(
                it.is_executable and not os.stat(form.path.parent / at).st_mode & 0o100
                for at, it in form.files.items()
            )
        if form.path.stem != held.name:
            return False
        _put_note(drafts := Drafts(), held, form.files)
        return any(it != drafts.before[at] for at, it in drafts.after.items() if at != form.path)

    def _take_out(self, held: Held) -> None:
        found = digests_now(held)
        if state_of(held, found) == "edited":
            self._leave_edited(held, found, "it is no longer to be here, so delete it")
            return
        try:
            shares = bool(found) and held.kind == "memory" and _put_note(self._drafts, held, {})
        except AgentctlError as error:
            self._problems.error(error)
            self.held.append(held)
            return
        self.removals.append(Action(held, found, {}, held, shares))

    def _leave_edited(self, held: Held, found: dict[str, str], fix: str) -> None:
        self.held.append(replace(held, state="edited"))
        ours = (held.files, held.replaced)
        name = min(at for at, it in found.items() if all(it != each.get(at) for each in ours))
        path = Path(held.path).parent / name if held.kind == "skill" else held.path
        what = "was changed" if held.files else "is not on record, and may have been changed,"
        self._drift(
            held,
            f"{what} in {path}, and is left alone",
            f"{fix}; to keep the change, give it another name",
        )

    def _leave_to(self, own: Own, held: Held, earlier: Held | None) -> None:
        self._leave_out(held, "theirs", earlier)
        whose = "the agent has learned its own" if own.is_learned else "the home has its own"
        archive = f"run `agentctl curate archive {self._problems.agent} {held.kind}:{own.name}`"
        self._drift(
            held,
            f"is left out: {whose}, in {own.path}",
            f"to get the library's, {archive if own.is_learned else 'rename or delete that'}, "
            "and apply again",
        )

    def _leave_out(self, held: Held, state: State, earlier: Held | None) -> None:
        first_at = earlier and earlier.first_at
        self.held.append(replace(held, state=state, installed_at=None, first_at=first_at))

    def _drift(self, held: Held, what: str, fix: str) -> None:
        self._problems.warn(DRIFT, f"the library's {held.kind} {held.name!r} {what}; {fix}")


def note_in(files: dict[str, File]) -> str | None:
    return files[MAIN_FILE["memory"]].content.decode(errors="surrogateescape") if files else None


def _put_note(drafts: Drafts, held: Held, files: dict[str, File]) -> bool:
    """Whether its file has text both before and after."""
    before = drafts.read(path := Path(held.path))
    RUNTIMES[held.runtime].authoring.put_note(drafts, path, held.name, note_in(files))
    return bool(before and drafts.read(path))


def _place(path: Path | str, name: str) -> tuple[str, str]:
    return os.path.realpath(path), name

"""What waits, where the person is in it, and whom a key decides for. It asks no host."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple

from msgspec.structs import replace

from agentctl.core.problems import Problem
from agentctl.learn.results import Done
from agentctl.store.journal.verdicts import Proposal
from agentctl.verbs.curate_rows import ShownRow
from agentctl.verbs.rows import CandidateRow

WAITING: tuple[Literal["staged", "needs_review"], ...] = ("staged", "needs_review")
IDEAS_READ_AHEAD = 3


class Edit(NamedTuple):
    path: str
    # None if the file could not be read as a draft.
    proposal: Proposal | None
    fault: str | None = None


class Decision(NamedTuple):
    action: Literal["adopt", "reject"]
    # What the person had before them, which a later read does not replace.
    shown: ShownRow | None = None
    edit: Edit | None = None
    despite_guard: bool = False
    reason: str | None = None


@dataclass(eq=False)
class Lesson:
    """One agent's candidate."""

    row: CandidateRow
    # The name by which it is asked, and its host unless that is this one.
    agent: str
    host: str
    may_decide: bool
    # `gone` was decided by someone else.
    state: Literal["waiting", "queued", "sent", "done", "gone"] = "waiting"
    shown: ShownRow | None = None
    # Why it could not be read, or not in full.
    unread: Problem | None = None
    decision: Decision | None = None
    done: Done | None = None
    # Why the last decision did not take effect.
    failure: Problem | None = None

    @property
    def proposal(self) -> Proposal | None:
        return self.shown.proposal if self.shown else None

    @property
    def draft(self) -> Hashable:
        """Equal for two lessons only if whoever has read one has read the other."""
        if not (self.shown and (it := self.proposal)):
            return self
        text = (it.action, it.kind, it.type, it.name, it.description, it.body)
        replaced = tuple(sorted((it.based_on or {}).items()))
        held = self.row.status == "needs_review" and str(self.row.reason)
        return text, it.is_for_one_project, replaced, held


@dataclass(eq=False)
class Idea:
    """The lessons that several agents learned alike, or just one."""

    lessons: list[Lesson]
    at: int = 0
    is_skipped: bool = False
    # Both by `Lesson.draft`.
    seen: set[Hashable] = field(default_factory=set)
    edits: dict[Hashable, Edit] = field(default_factory=dict)

    @property
    def lesson(self) -> Lesson:
        return self.lessons[self.at]

    @property
    def waiting(self) -> list[Lesson]:
        return [it for it in self.lessons if it.state == "waiting"]

    def edit_of(self, lesson: Lesson) -> Edit | None:
        return self.edits.get(lesson.draft)

    def set_edit(self, draft: Hashable, edit: Edit | None) -> None:
        self.seen.discard(draft)
        if edit:
            self.edits[draft] = edit
        else:
            self.edits.pop(draft, None)

    def obstacle(self, lesson: Lesson) -> str | None:
        """An edit may have removed the draft's own, which only its host can tell."""
        if edit := self.edit_of(lesson):
            return edit.fault
        if not lesson.shown:
            return "its draft could not be read" if lesson.unread else "its draft is being read"
        return lesson.shown.obstacle if lesson.proposal else "it has no draft"

    def guards_warning(self, lesson: Lesson) -> str | None:
        """Why the guard held this very edit. Once that is shown, the person may overrule it."""
        failure, decision = lesson.failure, lesson.decision
        if failure and decision and (failure.code, decision.edit) == ("held", self.edit_of(lesson)):
            return failure.message
        return None

    def to_reject(self, alone: bool = False) -> list[Lesson]:
        return [it for it in self.waiting if it.may_decide and (it is self.lesson or not alone)]

    def to_adopt(self, alone: bool = False) -> list[Lesson]:
        """None unless the lesson on the screen is among them."""
        ready = [
            it for it in self.to_reject(alone) if it.draft in self.seen and not self.obstacle(it)
        ]
        return ready if self.lesson in ready else []


class Queue:
    def __init__(self, groups: Sequence[list[Lesson]]) -> None:
        self.ideas = [Idea(group) for group in groups]
        self.lessons = [it for group in groups for it in group]
        self.at = 0
        # Decided and not yet answered, in the order of deciding.
        self.writing: list[Lesson] = []
        self.failed: list[Lesson] = []

    @property
    def idea(self) -> Idea:
        return self.ideas[self.at]

    @property
    def is_finished(self) -> bool:
        return not self.writing and next(self._ahead(), None) is None

    def move(self, steps: int) -> None:
        self.at = (self.at + steps) % len(self.ideas)

    def move_within(self, steps: int) -> None:
        self.idea.at = (self.idea.at + steps) % len(self.idea.lessons)

    def skip(self) -> None:
        self.idea.is_skipped = True
        self.advance()

    def advance(self) -> None:
        """To the nearest lesson that still waits, if there is one."""
        self.at = next(self._ahead(), self.at)
        idea = self.idea
        if idea.lesson.state != "waiting" and idea.waiting:
            idea.at = idea.lessons.index(idea.waiting[0])

    def adopt(self, lessons: Sequence[Lesson]) -> None:
        on_screen = self.idea.guards_warning(self.idea.lesson)
        for it in lessons:
            is_warned = bool(on_screen) and self.idea.guards_warning(it) == on_screen
            self._decide(it, Decision("adopt", it.shown, self.idea.edit_of(it), is_warned))
        self.advance()

    def reject(self, lessons: Sequence[Lesson], reason: str | None = None) -> None:
        for it in lessons:
            self._decide(it, Decision("reject", reason=reason))
        self.advance()

    def to_read(self) -> Iterator[Lesson]:
        """The most urgent first."""
        ideas = [self.idea, *(self.ideas[at] for at in islice(self._ahead(), IDEAS_READ_AHEAD))]
        near = [self.idea.lesson, *(it for idea in ideas for it in idea.waiting)]
        return (it for it in near if it.state == "waiting" and not (it.shown or it.unread))

    def was_read(self, lesson: Lesson, shown: ShownRow | None, problem: Problem | None) -> None:
        lesson.shown, lesson.unread = shown, problem
        if shown and lesson.state == "waiting":
            now = shown.candidate
            lesson.row = replace(lesson.row, status=now.status, reason=now.reason)
            if lesson.row.status not in WAITING:
                lesson.state = "gone"
                self._forget_failure(lesson)

    def was_written(self, lesson: Lesson, result: Done | Problem) -> None:
        self.writing.remove(lesson)
        if isinstance(result, Done):
            lesson.state, lesson.done = "done" if result.changed else "gone", result
            return
        lesson.state, lesson.failure = "waiting", result
        self.failed.append(lesson)
        # It is read again, since a changed draft may be the cause.
        lesson.shown = lesson.unread = None
        next(it for it in self.ideas if lesson in it.lessons).is_skipped = False
        if self.idea.is_skipped or not self.idea.waiting:
            self.advance()

    def _decide(self, lesson: Lesson, decision: Decision) -> None:
        self._forget_failure(lesson)
        lesson.state, lesson.decision = "queued", decision
        self.writing.append(lesson)

    def _forget_failure(self, lesson: Lesson) -> None:
        if lesson.failure:
            lesson.failure = None
            self.failed.remove(lesson)

    def _ahead(self) -> Iterator[int]:
        for step in range(len(self.ideas)):
            idea = self.ideas[at := (self.at + step) % len(self.ideas)]
            if not idea.is_skipped and idea.waiting:
                yield at

"""A model drafts tasks for one text. None is stored: they are for a file that a person reviews."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil
from textwrap import wrap

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.core.figures import counted
from agentctl.core.redaction import redact
from agentctl.core.signature import gist_of
from agentctl.learn.compose.evidence import MOST_SCENES, case_for
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Learned, Lesson
from agentctl.learn.results import Listing
from agentctl.learn.tune.back_end import BackEnd
from agentctl.learn.tune.draft_replies import BATCH, most_calls, orders_in, tasks_in
from agentctl.learn.tune.subject import is_excluded
from agentctl.learn.tune.task_sets import not_withdrawn, tasks_for
from agentctl.model.budget import DRAFT_TASK, ModelUnavailable, Spend, check_room_to_tune
from agentctl.model.call import ask_text, tokens_of
from agentctl.model.prompts import instructions, quoted
from agentctl.store.pauses import Paused
from agentctl.store.tasks import TuningTask, imported_tasks

MOST_BARREN_CALLS = 2
PART_CHARS = 3000
_REPLY_TOKENS = 400
_SAID_CHARS = 300
_REQUESTS_SHOWN, _REQUEST_CHARS = 15, 80
# One for each call in turn, so that a model which always answers alike still gives new tasks.
_KINDS = ("everyday", "short and casual", "detailed", "unusual", "urgent")
_COMMAND_HINT = (
    f"the model command must answer AGENTCTL_TASK={DRAFT_TASK}, as docs/tuning.md describes; "
    "or write the tasks yourself"
)


def draft(learner: Learner, lesson: Lesson, back_end: BackEnd, count: int) -> Listing:
    """What was drafted before the model failed or the budget ran out is kept."""
    learner.backs_off = False
    folder = learner.folder_of(lesson.key.runtime, (), lesson.path)
    others = learner.sessions_outside(folder)
    with learner.for_tuning(), learner.within(folder):
        drafter = _Drafter(learner, lesson, back_end, others)
        try:
            drafter.fill(count)
        except Paused:
            raise
        except AgentctlError as error:
            if not drafter.tasks:
                raise
            learner.problems.error(error)
        drafter.check_sources()
    return Listing(
        tasks=drafter.tasks,
        summary=drafter.summary(),
        errors=learner.problems.errors,
        warnings=learner.problems.warnings,
    )


class _Drafter:
    def __init__(
        self, learner: Learner, lesson: Lesson, back_end: BackEnd, others: set[str]
    ) -> None:
        self._learner, self._lesson, self._back_end = learner, lesson, back_end
        barred = learner.barred_sessions()
        self._evidence = dict(_evidence(learner, lesson, barred | others))
        sources = dict.fromkeys((*lesson.sessions, *self._evidence))
        self._sessions = tuple(it for it in sources if it not in barred)
        self._parts = _parts_of(redact(lesson.body))
        self._orders = orders_in(lesson.body) | orders_in(learner.settings.preferences)
        imported = not_withdrawn(learner, imported_tasks(learner.home.path, learner.problems))
        self._earlier = tasks_for(lesson, imported)
        self._others = others
        self.tasks: list[TuningTask] = []
        self.dropped: Counter[str] = Counter()

    def fill(self, count: int) -> None:
        learner, least = self._learner, ceil(count / BATCH)
        tokens = sum(tokens_of(self._prompt(it, least)) + _REPLY_TOKENS for it in range(least))
        check_room_to_tune(
            learner.home.path, learner.settings, Spend(least, tokens), learner.problems
        )
        if least < len(self._parts):
            unread = f"{count} tasks cover only {least} of the text's {len(self._parts)} parts"
            learner.problems.warn("partly_read", f"{unread}; each part takes {BATCH}")
        barren = 0
        for number in range(most_calls(count)):
            self.check_sources()
            had = len(self.tasks)
            self._take(self._ask(self._prompt(number, least)), min(count, had + BATCH))
            barren = 0 if len(self.tasks) > had else barren + 1
            if len(self.tasks) == count or barren == MOST_BARREN_CALLS:
                break
        if len(self.tasks) < count:
            raise self._too_few(count)

    def check_sources(self) -> None:
        """A session may be withdrawn, or its project excluded, while the model works."""
        learner = self._learner
        is_barred = not learner.barred_sessions().isdisjoint(self._sessions)
        if is_barred or is_excluded(Learned(learner), self._lesson):
            raise AgentctlError(
                f"what {self._lesson.key.name!r} came from was withdrawn or excluded meanwhile",
                hint="no draft was kept; run this again to draft from what is left",
                code="conflict",
            )

    def summary(self) -> str:
        calls = counted(self._learner.calls, "call")
        causes = "".join(f"; {number} dropped as {why}" for why, number in self.dropped.items())
        return f"the model drafted {counted(len(self.tasks), 'task')} in {calls}{causes}"

    def _prompt(self, number: int, least: int) -> str:
        """What changes from call to call comes last, so that a server can reuse the rest."""
        lesson, parts = self._lesson, self._parts
        part = parts[number * max(least, len(parts)) // least % len(parts)]
        known = [it for it in (*self._earlier, *self.tasks) if self._others.isdisjoint(it.sessions)]
        records = {
            "preferences": redact(self._learner.settings.preferences),
            "evidence": list(self._evidence.values()),
            "text": {"about": redact(lesson.description or lesson.path.name), "body": part},
            "already_written": [
                redact(it.task)[:_REQUEST_CHARS] for it in known[-_REQUESTS_SHOWN:]
            ],
        }
        shown = (quoted(name, value) for name, value in records.items() if value)
        order = f"Write {BATCH} new tasks. Make the requests {_KINDS[number % len(_KINDS)]}."
        return "\n\n".join([instructions("learn", DRAFT_TASK), *shown, order])

    def _ask(self, prompt: str) -> str:
        try:
            with self._learner.within(self._back_end.home):
                return ask_text(self._learner, self._back_end.runtime, DRAFT_TASK, prompt)
        except ModelUnavailable as error:
            # One that was written for an earlier release may refuse a task that it does not know.
            if self._learner.settings.model_command and error.code == "model_failed":
                error.hint = error.hint if self.tasks else _COMMAND_HINT
            raise

    def _take(self, reply: str, count: int) -> None:
        for task in tasks_in(reply, self._orders):
            if len(self.tasks) == count:
                return
            if isinstance(task, str):
                self.dropped[task] += 1
            elif f'"request": "{task.task}"' in instructions("learn", DRAFT_TASK):
                self.dropped["copied from the prompt"] += 1
            elif _repeats(task, (*self._earlier, *self.tasks)):
                self.dropped["repeated"] += 1
            else:
                name = self._lesson.key.name
                self.tasks.append(replace(task, skill=name, sessions=self._sessions))

    def _too_few(self, count: int) -> AgentctlError:
        if self.tasks:
            return AgentctlError(
                f"only {len(self.tasks)} of {count} tasks were drafted",
                hint="review and import these, then draft more; or set another model",
                code="too_few_drafts",
            )
        is_unknown = self._learner.settings.model_command and not self.dropped
        return AgentctlError(
            self.summary(),
            hint=_COMMAND_HINT if is_unknown else "set another model, or write the tasks yourself",
            code="bad_reply",
        )


def _repeats(task: TuningTask, known: Sequence[TuningTask]) -> bool:
    """Requests that differ only in a number would count as separate evidence at the gate."""
    return gist_of(task.task) in (gist_of(it.task) for it in known)


def _parts_of(body: str) -> list[str]:
    """A small model cannot read a long text at once. It is cut between lines where it can be."""
    parts = [""]
    for line in body.split("\n"):
        for piece in wrap(line, PART_CHARS) if len(line) > PART_CHARS else [line]:
            if len(parts[-1]) + len(piece) > PART_CHARS:
                parts.append("")
            parts[-1] += f"{piece}\n"
    return [it.strip() for it in parts if it.strip()] or [""]


def _evidence(
    learner: Learner, lesson: Lesson, barred: set[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    """By session: what was asked, and the words that the lesson was learned from."""
    changes = Learned(learner).history.get(lesson.key, ()) if lesson.sessions else ()
    if not (ids := {verdict.candidate for change, _ in changes for verdict in change.verdicts}):
        return
    scenes = [
        scene
        for row in learner.screened(learner.candidates().rows(ids=ids))
        for scene in case_for(learner, row, barred).scenes
        if scene.hit.session_id in lesson.sessions and not scene.is_from_outside
    ]
    scenes.sort(key=lambda it: (it.is_a_persons, it.hit.timestamp), reverse=True)
    for scene in scenes[:MOST_SCENES]:
        place = [event.event_id for event in scene.events].index(scene.hit.event_id)
        asked = [event.text for event in scene.events[:place] if event.role == "user"]
        said = {"asked": asked[-1] if asked else "", f"{scene.hit.role}_said": scene.hit.text}
        yield scene.hit.session_id, {key: it[:_SAID_CHARS] for key, it in said.items() if it}

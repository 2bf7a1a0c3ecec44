"""Which tasks an agent has, which are for one lesson, and which the optimiser may never see."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

from agentctl.core.signature import digest_of, gist_of, grouped_by_gist
from agentctl.core.times import parse_since
from agentctl.core.words import words_of
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Lesson
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.shell import program_of
from agentctl.search.own_traces import OWN_PROMPT_MARK
from agentctl.store.journal.verdicts import Trial
from agentctl.store.tasks import Check, Judge, TuningTask, imported_tasks
from agentctl.verbs.gaps.phrases import correction_in, praise_in
from agentctl.verbs.rows import EventRow, Hit

LOOK_BACK = "30d"
MOST_TASKS = 40
MOST_PROMPTS = 20_000
# Fewer words, as in "yes, go on", lean on what came before them.
LEAST_WORDS = 3
TURNS_READ = 3
EVENTS_OF_A_TURN = 300
MOST_CHECKS = 3
_TEXT_CHARS = 4000

_SHELL_TOOL = re.compile(r"bash|shell|exec_command|terminal", re.IGNORECASE)
# Any way of doing the task might use these, or none.
_INCIDENTAL = re.compile(
    r"(ls|cat|grep|rg|find|head|tail|echo|pwd|wc|sed|cd|mkdir|which|git (status|diff|log|show))$"
)
SHARED_WORDS = 2


class _Turn(NamedTuple):
    request: str
    outcome: str
    programs: list[str]
    skill: str | None
    correction: str | None


def harvest(learner: Learner, since: str | None = None) -> list[TuningTask]:
    """Those that were asked in the most sessions come first."""
    options: dict[str, Any] = {"pattern": r"\A\s*[^\s<]", "role": "user", "limit": MOST_PROMPTS}
    options["project"] = learner.narrowing.project
    answer = learner.ask("sessions.grep", since=since or parse_since(LOOK_BACK), **options)
    for problem in answer.errors:
        learner.problems.warn("partly_read", f"some tasks may be missing: {problem.message}")
    if answer.truncated:
        learner.problems.warn("partly_read", f"only the last {MOST_PROMPTS:,} requests were read")
    skipped = learner.barred_sessions()
    skipped |= {
        hit.session_id
        for hit in answer.items
        if OWN_PROMPT_MARK in hit.text
        or not RUNTIMES[hit.runtime].is_mined(hit.lane, learner.settings.mine_cron)
    }
    prompts: list[Hit] = [
        hit
        for hit in reversed(answer.items)
        if hit.session_id not in skipped and len(gist_of(hit.text)) >= LEAST_WORDS
        if not (praise_in(hit.text) or re.match(r"(?i)(no|nope|wrong)\b", hit.text))
    ]
    groups = [
        list({hit.session_id: hit for hit in group}.values())
        for group in grouped_by_gist(prompts, lambda hit: hit.text)
    ]
    recurring = sorted((group for group in groups if len(group) > 1), key=len, reverse=True)
    return [task for group in recurring[:MOST_TASKS] if (task := _task(learner, group))]


def _task(learner: Learner, hits: Sequence[Hit]) -> TuningTask | None:
    turns = [turn for hit in hits[-TURNS_READ:] if (turn := _turn(learner, hit))]
    if not turns:
        return None
    good = [turn for turn in turns if not turn.correction]
    corrections = [turn.correction for turn in turns if turn.correction]
    counts = Counter(program for turn in good for program in dict.fromkeys(turn.programs))
    always = [program for program, count in counts.items() if count == len(good) > 1]
    if always and not corrections:
        judge = Judge("rule", tuple(Check("contains", each) for each in always[:MOST_CHECKS]))
    else:
        rubric = "The answer does what the request asks, with specific and correct steps."
        heeds = (f' It heeds what the person said last time: "{said}"' for said in corrections)
        judge = Judge("rubric", rubric=rubric + "".join(heeds))
    return TuningTask(
        task_id=f"t-{digest_of(*sorted(gist_of(hits[0].text)))}",
        task=turns[-1].request,
        judge=judge,
        outcome=(good or turns)[-1].outcome,
        skill=next((turn.skill for turn in reversed(turns) if turn.skill), None),
        sessions=tuple(hit.session_id for hit in hits),
    )


def _turn(learner: Learner, hit: Hit) -> _Turn | None:
    events: list[EventRow] = learner.ask(
        "sessions.show", session=hit.session_id, event=hit.event_id, context=EVENTS_OF_A_TURN
    ).items
    ids = [event.event_id for event in events]
    if hit.event_id not in ids:
        return None
    request, *rest = events[ids.index(hit.event_id) :]
    work = list(takewhile(lambda event: event.role != "user", rest))
    said = [
        it.text for it in work if (it.role, it.kind, it.is_error) == ("assistant", "message", 0)
    ]
    programs, skill = [], None
    for call, after in pairwise(work):
        if call.kind != "tool_call" or after.is_error:
            continue
        argument = re.sub(r"(?s)\A(.*?\n)??(command|cmd|skill|name): ", "", call.text)
        if read := re.search(r"([\w-]+)/SKILL\.md", call.text):
            skill = read[1]
        elif "skill" in (call.tool or "").lower():
            skill = argument.partition("\n")[0]
        elif _SHELL_TOOL.search(call.tool or "") and (program := program_of(argument)):
            programs += [] if _INCIDENTAL.match(program) else [program]
    correction = correction_in(rest[len(work)].text) if rest[len(work) :] else None
    outcome = said[-1][:_TEXT_CHARS] if said else ""
    return _Turn(request.text[:_TEXT_CHARS], outcome, programs, skill, correction) if work else None


class Split(NamedTuple):
    training: list[TuningTask]
    held_out: list[TuningTask]


def all_tasks(learner: Learner, since: str | None = None) -> list[TuningTask]:
    """Once a person has imported some, only those: they may have left the others out on purpose."""
    imported = imported_tasks(learner.home.path, learner.problems)
    return not_withdrawn(learner, imported) if imported else harvest(learner, since)


def not_withdrawn(learner: Learner, tasks: Sequence[TuningTask]) -> list[TuningTask]:
    """Nor for a file of an excluded project, whose text they may have been drafted from."""
    withdrawn, screen = learner.barred_sessions(), learner.screen
    files = {it.skill for it in tasks if it.skill and it.skill.startswith(("/", "~/"))}
    barred = {it for it in files if screen and screen.excluded.covers(str(learner.home.expand(it)))}
    return [it for it in tasks if withdrawn.isdisjoint(it.sessions) and it.skill not in barred]


def tasks_for(lesson: Lesson, tasks: Sequence[TuningTask]) -> list[TuningTask]:
    words = words_of(f"{lesson.key.name} {lesson.description}")

    def is_for(task: TuningTask) -> bool:
        # Every session loads a file of instructions, whatever it is asked.
        if lesson.is_edited and lesson.key.kind == "memory":
            names = ("", lesson.key.name.lower(), lesson.path.name.lower())
            return (task.skill or "").lower() in names
        if task.skill:
            return task.skill.lower() == lesson.key.name.lower()
        return len(words & words_of(task.task)) >= SHARED_WORDS

    return list(filter(is_for, tasks))


def marks_of(tasks: Iterable[TuningTask]) -> tuple[str, ...]:
    """What a later trial knows these tasks by."""
    # A harvested task is worded as in its latest session, and named after its earliest.
    return tuple(
        mark
        for task in tasks
        for mark in (hash_of(task), *([digest_of("id", str(task.task_id))] * bool(task.sessions)))
    )


def split(tasks: Sequence[TuningTask], earlier: Iterable[Trial]) -> Split:
    """The half with the lowest hashes is held out, but a task that has had a side keeps it."""
    trained_on: set[str] = set()
    tested_on: set[str] = set()
    for trial in earlier:
        trained_on.update(trial.training)
        tested_on.update(trial.held_out)
    # Copies would count as separate evidence, or show the optimiser a held-out task.
    distinct = {hash_of(task): task for task in tasks}
    ordered = [distinct[digest] for digest in sorted(distinct)]
    unseen = [task for task in ordered if trained_on.isdisjoint(marks_of([task]))]
    new = [task for task in unseen if tested_on.isdisjoint(marks_of([task]))]
    room = max(0, (len(ordered) + 1) // 2 - (len(unseen) - len(new)))
    held_out = [task for task in unseen if task not in new[room:]]
    return Split([task for task in ordered if task not in held_out], held_out)


def hash_of(task: TuningTask) -> str:
    return digest_of(*task.task.casefold().split())

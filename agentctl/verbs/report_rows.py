"""The item of `report`: all that the page shows of one agent."""

from typing import Annotated, Literal

from msgspec import Struct, field

from agentctl.verbs.health_rows import LoopError, StatusRow
from agentctl.verbs.job_rows import JobName, Scheduler
from agentctl.verbs.lesson_rows import LessonRow
from agentctl.verbs.rows import DecidedBy, Refusal, Row, SessionLane, doc
from agentctl.verbs.run_rows import ThinkTreeRow
from agentctl.verbs.usage_rows import UsageRow

Purpose = Literal["review", "dream", "think", "tune"]

MAX_SKILLS = 200
MAX_LISTED = 50
MAX_RUNS = 10
MAX_PROJECTS = 200


class Day(Struct, kw_only=True):
    """One day on which something happened."""

    date: Annotated[str, doc("In UTC.")]
    reviews: Annotated[int, doc("Reviews that got an answer.")] = 0
    candidates: Annotated[int, doc("Ideas that were first noticed.")] = 0
    composed: Annotated[int, doc("New skills and memories.")] = 0
    used: Annotated[int, doc("Learned skills that are known to have been used on it.")] = 0
    tokens: Annotated[dict[Purpose, int], doc("By purpose.")] = field(default_factory=dict)


class Spend(Struct, kw_only=True):
    """The calls of one purpose to one model."""

    purpose: Annotated[Purpose, doc("`dream` is every task that is not one of the others.")]
    model: Annotated[str | None, doc("Null where the runtime chose.")]
    calls: Annotated[int, doc("All of them.")] = 0
    failed: Annotated[int, doc("Those that failed.")] = 0
    tokens: Annotated[int, doc("Estimated, where the runtime does not report them.")] = 0


class Milestone(Struct, kw_only=True):
    """One step in a skill's life."""

    at: Annotated[str, doc("When it happened.")]
    what: Annotated[str, doc("Such as `noticed`, `create`, `update`, `stale` or `archive`.")]
    reason: Annotated[str | None, doc("Why.")] = None


class SkillLife(Struct, kw_only=True):
    """One learned skill, from its evidence to its last use."""

    name: Annotated[str, doc("The name that the runtime lists it by.")]
    runtime: Annotated[str, doc("The runtime that loads it.")]
    description: Annotated[str | None, doc("From the front matter.")]
    state: Annotated[str, doc("`active`, `stale`, `archived`, or `edited` by a person.")]
    session_id: Annotated[str | None, doc("The session that it came from.")]
    anchor: Annotated[str | None, doc("Verbatim text of that session, as redacted.")]
    milestones: Annotated[list[Milestone], doc("The earliest first.")]
    uses: Annotated[int, doc("How often it was used.")]
    used_at: Annotated[list[str], doc("Its last use, and the last before each night.")]


class WaitingIdea(Struct, kw_only=True):
    """A candidate that waits for a person."""

    id: Annotated[str, doc("Give it to `curate show`.")]
    title: Annotated[str, doc("The idea in a line.")]
    status: Annotated[str, doc("`staged` or `needs_review`.")]
    reason: Annotated[str | None, doc("Why it waits.")]
    since: Annotated[str, doc("When it began to.")]


class LaneCount(Struct, kw_only=True):
    """All the refusals of one lane and cause."""

    lane: SessionLane
    cause: DecidedBy
    count: Annotated[int, doc("How many there were.")]


class ErrorGroup(LoopError, kw_only=True):
    """Errors of one type and source, whose messages differ only in paths, numbers and ids."""

    count: Annotated[int, doc("How many were journaled.")]


class WorkSpend(Struct, kw_only=True):
    """What an agent's sessions used, as `usage` groups it."""

    total: Annotated[UsageRow, doc("All of it.")]
    days: Annotated[list[UsageRow], doc("By day in UTC, the earliest first.")]
    projects: Annotated[list[UsageRow], doc(f"The {MAX_PROJECTS} dearest projects.")]
    models: Annotated[list[UsageRow], doc("By model, the dearest first.")]
    jobs: Annotated[list[UsageRow], doc("By job, the dearest first.")]
    is_partial: Annotated[bool, doc("Whether some sessions could not be read.")]


class JobHistory(Struct, kw_only=True):
    """How many of a job's runs began on each date, in UTC. Skipped ones are not counted."""

    job: JobName
    scheduler: Scheduler
    ok: Annotated[dict[str, int], doc("Those that succeeded.")] = field(default_factory=dict)
    failed: Annotated[dict[str, int], doc("Those that did not.")] = field(default_factory=dict)


class ReportRow(Row, kw_only=True):
    """One agent since `status.since`."""

    status: Annotated[StatusRow, doc("As `status` gives it.")]
    days: Annotated[list[Day], doc("The earliest first.")]
    spend: Annotated[list[Spend], doc("agentctl's own calls, by purpose and model.")]
    skills: Annotated[list[SkillLife], doc(f"The {MAX_SKILLS} that changed or were used last.")]
    waiting: Annotated[list[WaitingIdea], doc(f"The {MAX_LISTED} that have waited longest.")]
    lanes: Annotated[list[LaneCount], doc("Every refusal, counted.")]
    refusals: Annotated[list[Refusal], doc(f"The {MAX_LISTED} commonest.")]
    runs: Annotated[int, doc("The thinking runs that got past the gate.")]
    trees: Annotated[list[ThinkTreeRow], doc(f"The latest {MAX_RUNS} of them.")]
    errors: Annotated[list[ErrorGroup], doc(f"The {MAX_LISTED} commonest.")]
    lessons: Annotated[
        tuple[LessonRow, ...],
        doc(f"At most {MAX_SKILLS} of those in place, the most repeated first."),
    ] = ()
    work_spend: Annotated[WorkSpend | None, doc("Null from an older host.")] = None
    job_runs: Annotated[tuple[JobHistory, ...], doc("For each of `status.jobs`.")] = ()

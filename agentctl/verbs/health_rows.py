"""The items of `status`, `doctor` and `report`."""

from typing import Annotated, Literal

from msgspec import UNSET, Struct, UnsetType

from agentctl.store.run_status import JobStatus
from agentctl.verbs.job_rows import JobName, Scheduler
from agentctl.verbs.rows import Row, doc

MAX_NAMED = 10

Health = Literal["broken", "ok", "idle", "off"]
ErrorSource = Literal["review", "dream", "think"]
FaultCode = Literal[
    "hook_silent",
    "night_missed",
    "model_failing",
    "over_budget",
    "review_failing",
    "dream_failing",
    "bad_settings",
]
# Apart from those, and plain text in a row: 0.1.0 refuses a fault or a check that it does not know.
WORK_CODES = ("provider_refusing", "job_failing", "job_overdue", "session_stuck")
Check = Literal[
    "drift",
    "hook",
    "runtime",
    "login",
    "model",
    "scheduler",
    "loop",
    "retention",
    "skills",
    "journal",
    "proxy",
    "host",
    "old_place",
]
Result = Literal["fail", "warn", "ok", "skip"]


class Fault(Struct, kw_only=True):
    """One reason why an agent is not learning."""

    code: Annotated[FaultCode, doc("A stable name for it.")]
    message: Annotated[str, doc("What is wrong.")]
    fix: Annotated[str, doc("What to do, with the command in backticks.")]


class WorkFault(Struct, kw_only=True):
    """One thing that is wrong with an agent's own work."""

    code: Annotated[str, doc(f"One of {', '.join(f'`{it}`' for it in WORK_CODES)}.")]
    message: Annotated[str, doc("What is wrong.")]
    fix: Annotated[str, doc("What to do, with the command in backticks.")]
    since: Annotated[str, doc("The first failure, the missed start, or the latest refusal.")]
    job: Annotated[str | None, doc("The job, if it is about one.")] = None
    session_id: Annotated[str | None, doc("The session that shows it.")] = None
    runtime: Annotated[str | None, doc("Of a refusal, or a stuck session.")] = None
    cause: Annotated[
        str | None, doc("Why a provider refused: `credit`, `login`, `rate_limit` or `model`.")
    ] = None


class JobState(Struct, kw_only=True):
    """How one job stands."""

    job: JobName
    scheduler: Scheduler
    id: Annotated[str | None, doc("What a runtime's own scheduler knows it by.")] = None
    schedule: Annotated[str, doc("When it runs.")]
    last_started: Annotated[str | None, doc("When its latest run began.")] = None
    last_status: Annotated[JobStatus | None, doc("What became of that run.")] = None
    last_ok: Annotated[str | None, doc("When the latest run that succeeded began.")] = None
    failures: Annotated[int, doc("The runs that have failed since, skipped ones aside.")] = 0
    failing_since: Annotated[str | None, doc("When the first of those began.")] = None
    error: Annotated[str | None, doc("The end of the last one's error.")] = None
    session_id: Annotated[str | None, doc("The last one's session.")] = None
    overdue_since: Annotated[str | None, doc("The time at which it last failed to start.")] = None


class Funnel(Struct, kw_only=True):
    """What came of the work since `since`."""

    reviews: Annotated[int, doc("Reviews that got an answer.")] = 0
    candidates: Annotated[int, doc("Ideas that were first noticed, by any means.")] = 0
    composed: Annotated[int, doc("New skills and memories that went live.")] = 0
    used_again: Annotated[int, doc("The skills among those that a session has since used.")] = 0


class SkillCounts(Struct, kw_only=True):
    """An agent's skills, by state."""

    active: Annotated[int, doc("Learned, and in use or new.")] = 0
    stale: Annotated[int, doc("Learned, idle, and still loaded.")] = 0
    archived: Annotated[int, doc("Learned, and no longer loaded.")] = 0
    handwritten: Annotated[int, doc("Written or edited by a person.")] = 0


class LessonCounts(Struct, kw_only=True):
    """The lessons that are in place, by outcome."""

    recurred: Annotated[int, doc("Its correction or failure came back.")] = 0
    quiet: Annotated[int, doc("It did not, in enough sessions.")] = 0
    too_early: Annotated[int, doc("Too few sessions have been read to say.")] = 0


class RecurredLesson(Struct, kw_only=True):
    """A lesson whose trouble came back."""

    name: Annotated[str, doc("As `lessons` has it.")]
    repeats: Annotated[int, doc("The sessions in which it did.")]
    sessions: Annotated[int, doc("Those in its scope since it went live.")]


class Contradiction(Struct, kw_only=True):
    """A lesson that is still live, though a person has since said otherwise."""

    name: Annotated[str, doc("As `lessons` has it.")]
    candidate: Annotated[str, doc("What waits. Give it to `curate show`.")]
    has_draft: Annotated[bool, doc("Whether `curate adopt` has a new text to put in effect.")]


class Waiting(Struct, kw_only=True):
    """The candidates that wait for a person."""

    staged: Annotated[int, doc("Drafts that wait for `curate adopt`.")] = 0
    needs_review: Annotated[int, doc("Those that were held.")] = 0
    since: Annotated[str | None, doc("When the longest wait began.")] = None

    @property
    def count(self) -> int:
        return self.staged + self.needs_review


class Budget(Struct, kw_only=True):
    """The last 24 hours."""

    calls: Annotated[int, doc("Model calls, without tuning's, which have a budget apart.")] = 0
    daily_calls: Annotated[int, doc("The most that are allowed.")] = 0
    tokens: Annotated[int, doc("The tokens of all calls.")] = 0
    daily_tokens: Annotated[int, doc("The most that are allowed.")] = 0

    @property
    def share(self) -> float:
        """Of the budget that is nearer its end."""
        return max(self.calls / (self.daily_calls or 1), self.tokens / (self.daily_tokens or 1))

    @property
    def is_nearly_spent(self) -> bool:
        """A little short of the share at which reviews stop."""
        return self.share >= 0.7


class LoopError(Struct, kw_only=True):
    """An error that the loop journaled."""

    at: Annotated[str, doc("When it last happened.")]
    source: Annotated[ErrorSource, doc("What met it.")]
    type: Annotated[str, doc("Its code; for a crash, the exception's class.")]
    message: Annotated[str, doc("The cause.")]


class PauseInfo(Struct, kw_only=True):
    """The pause that an agent is under."""

    by: Annotated[str | None, doc("The person. Null if the record cannot be read.")]
    at: Annotated[str, doc("When it began.")]
    reason: Annotated[str | None, doc("Why.")]
    as_root: Annotated[bool, doc("Whether only root can end it.")]


class StatusRow(Row, kw_only=True):
    """Whether one agent is working and learning, what that costs, and what needs a person."""

    runtimes: Annotated[list[str], doc("The runtimes that it has.")]
    health: Annotated[Health, doc("`idle`: no session for 24 hours. `off`: it is not to learn.")]
    faults: Annotated[list[Fault], doc("Why it is not learning, and so `broken`.")]
    last_session: Annotated[str | None, doc("When a transcript last changed.")]
    last_turn: Annotated[str | None, doc("When the hook last fired.")]
    last_review: Annotated[str | None, doc("The last review that got an answer.")]
    last_dream: Annotated[str | None, doc("When the last dream-cycle ended.")]
    since: Annotated[str, doc("Where the funnel starts.")]
    funnel: Annotated[Funnel, doc("From reviews to skills in use.")]
    skills: Annotated[SkillCounts, doc("Its skills as they are now.")]
    pending: Annotated[int, doc("Candidates that wait for the next dream-cycle.")]
    waiting: Annotated[Waiting, doc("Candidates that wait for a person.")]
    budget: Annotated[Budget, doc("What it has spent, and may spend.")]
    last_error: Annotated[LoopError | None, doc("The latest since `since`, fixed or not.")]
    paused: Annotated[PauseInfo | None, doc("Its pause, during which `health` is `off`.")] = None
    lessons: Annotated[LessonCounts | None, doc("By outcome. Null from an older host.")] = None
    recurred: Annotated[
        tuple[RecurredLesson, ...], doc(f"The {MAX_NAMED} lessons with the most repeats.")
    ] = ()
    contradicted: Annotated[tuple[Contradiction, ...], doc("Live lessons to settle first.")] = ()
    turns_left: Annotated[int, doc("A person's turns that the last night left unread.")] = 0
    work_faults: Annotated[
        tuple[WorkFault, ...] | None,
        doc("What ails its own work, which also makes it `broken`. Null from an older host."),
    ] = None
    jobs: Annotated[tuple[JobState, ...], doc("The jobs that are in effect.")] = ()

    @property
    def all_faults(self) -> list[Fault | WorkFault]:
        return [*(self.work_faults or ()), *self.faults]

    @property
    def state(self) -> str:
        """Its health, for a person."""
        return "paused" if self.paused and self.health == "off" else self.health


class CheckRow(Row, kw_only=True):
    """One finding of `doctor`. For the proxy and the hosts, `agent` is `self`."""

    check: Annotated[Check, doc("What was checked. One check may have several findings.")]
    result: Annotated[Result, doc("`warn`: learning goes on. `skip`: it does not apply.")]
    message: Annotated[str, doc("What was found.")]
    fix: Annotated[str | None, doc("What to do, with the command in backticks.")] = None
    entry: Annotated[str | UnsetType, doc("For `drift`: a hash of the entry that it used.")] = UNSET
    code: Annotated[str | UnsetType, doc("For a fault that `status` has too: its code.")] = UNSET

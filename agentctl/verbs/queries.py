"""The read-only queries. Every route and every caller sends these same values."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentctl.core.events import Lane, Role
from agentctl.store.run_status import Status as RunStatus

DEFAULT_TIMEOUT = 60.0
MAX_TIMEOUT = 3600
DEFAULT_SEARCH_LIMIT = 200
DEFAULT_RECALL_LIMIT = 10
MAX_CONTEXT = 1000
MAX_TROUBLES_ASKED = 64
MAX_PROMOTIONS = 100
MAX_KEYS = 32

SkillState = Literal["active", "stale", "archived"]
GapKind = Literal["failure", "correction", "unknown", "refusal", "slow", "win"]
CandidateKind = Literal["skill", "memory"]
CandidateStatus = Literal[
    "pending", "composed", "covered", "staged", "needs_review", "rejected", "withdrawn"
]
LessonState = Literal["active", "stale", "edited", "archived", "merged", "withdrawn", "deleted"]
Outcome = Literal["recurred", "quiet", "too_early"]

Limit = Annotated[int, Meta(ge=0)]
Context = Annotated[int, Meta(ge=0, le=MAX_CONTEXT)]
UtcOffset = Annotated[int, Meta(gt=-86400, lt=86400)]


class Query(
    Struct,
    frozen=True,
    kw_only=True,
    forbid_unknown_fields=True,
    tag_field="verb",
    omit_defaults=True,
):
    """Defaults are left off the wire, so an older host takes any query that it can answer."""

    limit: Limit = 0
    redact: bool = True
    timeout: Annotated[float, Meta(gt=0, le=MAX_TIMEOUT)] = DEFAULT_TIMEOUT


class Recent(Query, frozen=True, kw_only=True):
    # Already a UTC time, from `parse_since`: "yesterday" is the caller's, wherever the agent is.
    since: str | None = None


class Narrowed(Recent, frozen=True, kw_only=True):
    """A query that reads sessions. `answer` hands its verb a home that is narrowed to these."""

    project: str | None = None
    runtime: str | None = None
    until: str | None = None

    @property
    def is_narrowed(self) -> bool:
        return bool(self.project or self.runtime or self.until)


class Grep(Narrowed, frozen=True, kw_only=True, tag="sessions.grep"):
    pattern: str
    role: tuple[Role, ...] = ()
    tool: str | None = None
    session: str | None = None
    lane: Lane | None = None
    ignore_case: bool = False
    fixed_strings: bool = False
    context: Context = 0
    count: bool = False
    limit: Limit = DEFAULT_SEARCH_LIMIT


class Perms(Narrowed, frozen=True, kw_only=True, tag="sessions.perms"):
    lane: Lane | None = None
    all: bool = False
    approved: bool = False


class Secrets(Narrowed, frozen=True, kw_only=True, tag="sessions.secrets"):
    session: str | None = None


class Gaps(Narrowed, frozen=True, kw_only=True, tag="sessions.gaps"):
    kind: GapKind | None = None
    # Whether to read scheduled sessions. None leaves it to each runtime.
    cron: bool | None = None


class ListSessions(Narrowed, frozen=True, kw_only=True, tag="sessions.list"):
    lane: Lane | None = None


class ShowSession(Narrowed, frozen=True, kw_only=True, tag="sessions.show"):
    session: str
    event: str | None = None
    context: Context = 0
    brief: bool = False


class FollowSession(Narrowed, frozen=True, kw_only=True, tag="sessions.follow"):
    """With no `cursor`, the session so far, or its last `limit` events."""

    session: str
    cursor: str | None = None
    brief: bool = False


class Recall(Narrowed, frozen=True, kw_only=True, tag="recall"):
    query: str
    role: tuple[Role, ...] = ()
    session: str | None = None
    full: bool = False
    limit: Limit = DEFAULT_RECALL_LIMIT


class Usage(Narrowed, frozen=True, kw_only=True, tag="usage"):
    by: Annotated[tuple[str, ...], Meta(max_length=MAX_KEYS)] = ("model",)
    # The caller's time zone, as `usage_keys.own_offsets` gives it. Without any, days are UTC's.
    utc_offsets: Annotated[tuple[tuple[int, UtcOffset], ...], Meta(max_length=1000)] = ()


class ListMemory(Recent, frozen=True, kw_only=True, tag="mem"):
    type: str | None = None
    grep: str | None = None


class ListSkills(Narrowed, frozen=True, kw_only=True, tag="skills"):
    state: SkillState | None = None
    usage: bool = False


class ListCandidates(Recent, frozen=True, kw_only=True, tag="candidates"):
    kind: CandidateKind | None = None
    status: CandidateStatus | None = None


class ListLessons(Narrowed, frozen=True, kw_only=True, tag="lessons"):
    kind: CandidateKind | None = None
    state: LessonState | None = None
    outcome: Outcome | None = None


class ShowCandidate(Query, frozen=True, kw_only=True, tag="curate.show"):
    id: str


class LessonHistory(Query, frozen=True, kw_only=True, tag="curate.history"):
    name: str
    runtime: str | None = None


class Promotion(Struct, frozen=True, forbid_unknown_fields=True):
    """A version of a library entry that was made of an agent's lesson."""

    agent: Annotated[str, Meta(description="The agent that learned it.")]
    runtime: Annotated[str, Meta(description="The runtime that it was learned for.")]
    lesson: Annotated[str, Meta(description="Its name in that home.")]
    version: Annotated[str, Meta(description="The version that it became.")]
    at: Annotated[str, Meta(description="When it was promoted.")]


class ListCopies(Recent, frozen=True, kw_only=True, tag="library.copies"):
    """Only the control host has the entry's record, so the query brings what a home needs of it."""

    name: str
    kind: CandidateKind = "skill"
    project: str | None = None
    troubles: Annotated[tuple[str, ...], Meta(max_length=MAX_TROUBLES_ASKED)] = ()
    # Oldest first.
    promotions: Annotated[tuple[Promotion, ...], Meta(max_length=MAX_PROMOTIONS)] = ()
    # Without it, no transcript is read.
    counts: bool = True


class ListJobs(Recent, frozen=True, kw_only=True, tag="jobs"):
    failed: bool = False
    job: str | None = None
    limit: Limit = DEFAULT_SEARCH_LIMIT


class DreamLog(Recent, frozen=True, kw_only=True, tag="dream.log"):
    pass


class ListThinking(Recent, frozen=True, kw_only=True, tag="think.list"):
    status: RunStatus | None = None


class ShowThinking(Query, frozen=True, kw_only=True, tag="think.show"):
    run: str


class Status(Recent, frozen=True, kw_only=True, tag="status"):
    """With no `since`, the funnel is that of the last 30 days."""


class Doctor(Query, frozen=True, kw_only=True, tag="doctor"):
    pass


class Report(Recent, frozen=True, kw_only=True, tag="report"):
    """With no `since`, the last 120 days."""


class WorkspaceChanges(Narrowed, frozen=True, kw_only=True, tag="ws.changes"):
    """With no `since`, the last 24 hours."""


class WorkspaceBlame(Narrowed, frozen=True, kw_only=True, tag="ws.blame"):
    path: str
    limit: Limit = DEFAULT_SEARCH_LIMIT


class WorkspaceSearch(Query, frozen=True, kw_only=True, tag="ws.search"):
    query: str
    regex: bool = False
    case_sensitive: bool = False
    glob: tuple[str, ...] = ()
    limit: Limit = DEFAULT_SEARCH_LIMIT

"""The items that the verbs return. The descriptions here become docs/reference.md."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from agentctl.core.events import Cause, Kind, Lane, Role
from agentctl.verbs.queries import GapKind

SNIPPET_CHARS = 500
PROMPT_CHARS = 2000

Priority = Literal["high", "medium", "low"]


def doc(text: str) -> Meta:
    return Meta(description=text)


RuntimeName = Annotated[str, doc("The runtime, such as `claude` or `pi`.")]
SessionId = Annotated[str, doc("The session. A subagent's event has its parent's.")]
EventId = Annotated[str, doc("Stable; give it to `sessions show --event`.")]
SessionLane = Annotated[Lane, doc("How the session started.")]
Cwd = Annotated[str | None, doc("The session's working directory.")]
FilePath = Annotated[str, doc("The file that it was read from.")]
Time = Annotated[str, doc("When it happened.")]
Modified = Annotated[str, doc("When the file last changed.")]
CreatedBy = Annotated[str | None, doc("`agent` when an agent wrote it.")]
Decided = Annotated[Literal["denied", "allowed"], doc("What was decided.")]
DecidedBy = Annotated[Cause, doc("Who or what decided. `unattended`: nobody was there to ask.")]
MatchStart = Annotated[int, doc("Where the match starts in `text`, in characters.")]
MatchEnd = Annotated[int, doc("Where the match ends in `text`.")]


class Row(Struct, kw_only=True):
    agent: Annotated[str, doc("The ledger name, else `self`.")]


class EventRow(Row, kw_only=True):
    """One event of a session."""

    runtime: RuntimeName
    session_id: SessionId
    event_id: EventId
    lane: SessionLane
    cwd: Cwd
    path: FilePath
    line: Annotated[int | None, doc("The line in that file, from 1; null in a database.")]
    timestamp: Time
    role: Annotated[Role, doc("`user` is only what a person typed; injected text is `system`.")]
    kind: Annotated[Kind, doc("What sort of event it is.")]
    tool: Annotated[str | None, doc("The tool of a call, or of a result's call.")]
    is_error: Annotated[bool, doc("Whether it is a failed result or a failed reply.")]
    text: Annotated[str, doc(f"Whole in `show`; at most {SNIPPET_CHARS} characters in `grep`.")]


class Hit(EventRow, kw_only=True):
    """An event that matches, with the text around its first match."""

    match_start: MatchStart
    match_end: MatchEnd
    before: Annotated[list[EventRow] | UnsetType, doc("With `-C`: the events before.")] = UNSET
    after: Annotated[list[EventRow] | UnsetType, doc("With `-C`: the events after.")] = UNSET


class NewEvents(Row, kw_only=True):
    """What a session has gained. Given a `cursor`, the query waits up to 10 seconds for some."""

    session_id: SessionId
    cursor: Annotated[str, doc("Give it to the next query, with `session_id`.")]
    events: Annotated[list[EventRow], doc("One may come again, with the same `event_id`.")]


class HitCount(Row, kw_only=True):
    """With `--count`: one item for each agent."""

    count: Annotated[int, doc("The number of matching events.")]


class Recalled(EventRow, kw_only=True):
    """A message from the index, with the text around the query's words. Its file may be gone."""

    match_start: MatchStart
    match_end: MatchEnd
    score: Annotated[float, doc("From 0 to 1. Above 0.5, the message has every word.")]


class SecretRow(Row, kw_only=True):
    """The secrets of one kind in one session. Never a value, a part of one or its hash."""

    runtime: RuntimeName
    session_id: SessionId
    kind: Annotated[str, doc("As in `[redacted:<kind>]`, such as `github_token`.")]
    count: Annotated[int, doc("How often one stands in the session.")]
    first_seen: Annotated[str, doc("The first time.")]
    last_seen: Annotated[str, doc("The latest time.")]


class Variant(Struct, kw_only=True):
    """Those calls of a refusal's row that lack the same rules."""

    count: Annotated[int, doc("How many they are.")]
    last_seen: Annotated[str, doc("The latest one.")]
    suggested_rules: Annotated[list[str] | UnsetType, doc("All the rules that they lack.")] = UNSET
    why_no_rule: Annotated[str | UnsetType, doc("Why none is suggested.")] = UNSET


class Refusal(Row, kw_only=True):
    """Refusals, or with `--approved` approvals, of one tool, subject, lane and cause."""

    runtime: RuntimeName
    tool: Annotated[str | None, doc("Null when the call is missing from the transcript.")]
    subject: Annotated[str | None, doc("The command prefix, path or domain.")]
    lane: SessionLane
    decision: Decided
    cause: DecidedBy
    count: Annotated[int, doc("How often it was refused, or approved.")]
    first_seen: Annotated[str, doc("The first time.")]
    last_seen: Annotated[str, doc("The latest time.")]
    suggested_rule: Annotated[
        str | UnsetType,
        doc("A rule that alone would allow it. Never applied, nor given where somebody said no."),
    ] = UNSET
    suggested_rules: Annotated[
        list[str] | UnsetType, doc("All the rules that it lacks, be that one or several.")
    ] = UNSET
    why_no_rule: Annotated[
        str | UnsetType, doc("Why none is suggested, such as that one is already in effect.")
    ] = UNSET
    variants: Annotated[
        list[Variant] | UnsetType,
        doc("Where its calls need different rules: each kind, those with rules first, by count."),
    ] = UNSET


class DecisionRow(Row, kw_only=True):
    """With `--all`: one recorded decision."""

    runtime: RuntimeName
    session_id: SessionId
    event_id: EventId
    timestamp: Time
    tool: Annotated[str | None, doc("Null when the call is missing from the transcript.")]
    input: Annotated[Any, doc("The call's input.")]
    lane: SessionLane
    decision: Decided
    cause: DecidedBy


class Moment(Struct, gc=False):
    """One place where a gap showed."""

    session_id: SessionId
    event_id: EventId
    timestamp: Time
    cwd: Cwd
    anchor: Annotated[str, doc("Verbatim text of that event, as redacted.")]
    fix: Annotated[str | None, doc("What worked afterwards, in that session.")] = None
    attempts: Annotated[int, doc("How often the program failed there before a fix; else 0.")] = 0


class GapRow(Row, kw_only=True):
    """One thing that went wrong, or right, in one or more sessions. It is always redacted."""

    runtime: RuntimeName
    id: Annotated[str, doc("A hash of its signature, which ignores paths, numbers and ids.")]
    kind: Annotated[GapKind, doc("`unknown` is where the agent said that it did not know how.")]
    priority: Annotated[Priority, doc("`high` from 5 sessions, `medium` from 2.")]
    worth: Annotated[int, doc("Orders gaps that are in as many sessions; 0 may be an accident.")]
    sessions: Annotated[int, doc("The number of distinct sessions.")]
    count: Annotated[int, doc("How often it happened.")]
    title: Annotated[str, doc("The gap in a line.")]
    fix: Annotated[str | None, doc("What worked afterwards, or a rule that would allow it.")]
    first_seen: Annotated[str, doc("The first time.")]
    last_seen: Annotated[str, doc("The latest time.")]
    moments: Annotated[list[Moment], doc("One from each of at most 10 sessions.")]


class SessionRow(Row, kw_only=True):
    """One session."""

    runtime: RuntimeName
    session_id: Annotated[str, doc("Give it, or its start, to `sessions show`.")]
    lane: SessionLane
    cwd: Cwd
    path: FilePath
    started: Annotated[str, doc("When it began.")]
    timestamp: Annotated[str, doc("When it was last active.")]
    title: Annotated[str | None, doc("The start of the first prompt.")]
    subagents: Annotated[int, doc("The number of its subagents' transcripts.")]
    size: Annotated[int, doc("Bytes of transcript, its subagents' included.")]
    job: Annotated[str | None, doc("The scheduled job that it was a run of.")] = None
    resume: Annotated[str | None, doc("The shell command that goes on with it, in `cwd`.")] = None


class MemoryRow(Row, kw_only=True):
    """One memory or instructions file."""

    runtime: RuntimeName
    name: Annotated[str, doc("From the front matter, else the file's name.")]
    type: Annotated[
        str | None,
        doc("`user`, `feedback`, `project`, `reference`, `instructions`, `index`, or the file's."),
    ]
    description: Annotated[str | None, doc("From the front matter.")]
    body: Annotated[str, doc("The text after the front matter.")]
    path: FilePath
    modified: Modified
    created_by: CreatedBy
    library: Annotated[
        list[str] | UnsetType, doc("The library's memories that the file holds, if it holds any.")
    ] = UNSET


class SkillRow(Row, kw_only=True):
    """One skill, as its runtime would find it."""

    runtime: RuntimeName
    name: Annotated[str, doc("The name that the runtime lists it by.")]
    description: Annotated[str | None, doc("From the front matter.")]
    path: FilePath
    modified: Modified
    created_by: CreatedBy
    state: Annotated[
        Literal["active", "stale", "archived"] | None,
        doc("Null when it is hand-written, or a person has edited it."),
    ]
    pinned: Annotated[bool, doc("Whether it is exempt from ageing.")]
    library_version: Annotated[
        str | UnsetType, doc("If it is a copy from the library: the version that was installed.")
    ] = UNSET
    aged_by: Annotated[str | UnsetType, doc("The runtime, if its own curator ages it.")] = UNSET
    uses: Annotated[int | UnsetType, doc("With `--usage`: how often it was used.")] = UNSET
    last_used: Annotated[str | UnsetType | None, doc("With `--usage`: its latest use.")] = UNSET
    jobs: Annotated[
        list[str] | UnsetType, doc("With `--usage`: the scheduled jobs that name it, if any do.")
    ] = UNSET
    listing_tokens: Annotated[
        int | UnsetType, doc("With `--usage`: an estimate of its listing, in every session.")
    ] = UNSET
    body_tokens: Annotated[
        int | UnsetType, doc("With `--usage`: an estimate of what one use loads.")
    ] = UNSET
    loaded_tokens: Annotated[
        int | UnsetType, doc("With `--usage`: `body_tokens` times `uses`.")
    ] = UNSET


class Evidence(Struct, kw_only=True):
    """One place where a candidate's idea came up."""

    session_id: SessionId
    anchor: Annotated[str, doc("Verbatim text of that session, as redacted.")]
    files: Annotated[list[str], doc("The files that were touched.")]
    said_at: Annotated[str | None, doc("When the anchor was written, if that is known.")] = None


class CandidateRow(Row, kw_only=True):
    """An idea for a skill or a memory, with pointers to its evidence."""

    schema: Annotated[int, doc("The version of the stored line.")]
    id: Annotated[str, doc("The candidate's id.")]
    created_at: Annotated[str, doc("When it was first noticed.")]
    runtime: RuntimeName
    kind: Annotated[str, doc("`skill` or `memory`.")]
    title: Annotated[str, doc("The idea in a line.")]
    idea: Annotated[str, doc("What should be kept, and why.")]
    session_id: SessionId
    anchor: Annotated[str, doc("Verbatim text of that session, as redacted.")]
    files: Annotated[list[str], doc("The files that were touched.")]
    cwd: Cwd
    source: Annotated[str | None, doc("`review`, `mined`, `tune`, `shared` or `mcp`.")]
    status: Annotated[str, doc("Its present status; `--status` lists the values.")]
    reason: Annotated[str | None, doc("Why it has that status.")]
    count: Annotated[int, doc("How often the idea came up.")]
    evidence: Annotated[list[Evidence], doc("Each place where it came up.")]


class ChangeRow(Row, kw_only=True):
    """One changed file of the workspace."""

    path: Annotated[str, doc("Relative to the workspace.")]
    change: Annotated[Literal["added", "modified", "deleted", "renamed"], doc("What happened.")]
    timestamp: Time
    commit: Annotated[str | None, doc("The latest commit that changed it; null if uncommitted.")]
    session_id: Annotated[str | None, doc("The session whose transcript shows the edit.")]


class EditRow(Row, kw_only=True):
    """One edit of a file."""

    runtime: RuntimeName
    session_id: SessionId
    event_id: EventId
    lane: SessionLane
    timestamp: Time
    tool: Annotated[str, doc("The tool that made it.")]
    path: Annotated[str, doc("The file as it was edited, which may be in another worktree.")]
    prompt: Annotated[
        str | None, doc(f"The person's last words before it, up to {PROMPT_CHARS} characters.")
    ]


class MatchRow(Row, kw_only=True):
    """One matching line of the workspace."""

    path: Annotated[str, doc("Relative to the workspace.")]
    line: Annotated[int, doc("The line's number, from 1.")]
    text: Annotated[str, doc(f"The line, or {SNIPPET_CHARS} characters around the match.")]
    match_start: MatchStart
    match_end: MatchEnd

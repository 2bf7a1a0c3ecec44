"""The items of `dream log` and `think`. Apart, so that other verbs do not import their stores."""

from typing import Annotated

from agentctl.core.problems import Problem
from agentctl.store.journal.diary import Counts, DreamOutcome
from agentctl.store.run_status import Status
from agentctl.store.thinking import Failure, Insight, Stop, Thought, Trigger
from agentctl.verbs.rows import Row, doc


class DreamRow(Row, kw_only=True):
    """One run of the dream-cycle."""

    started: Annotated[str, doc("When it began.")]
    seconds: Annotated[float, doc("How long it took.")]
    status: Annotated[str, doc("`ok`; with errors, `partial` if it did anything, else `failed`.")]
    summary: Annotated[str, doc("The night in a line.")]
    counts: Annotated[Counts, doc("What it found and made.")]
    outcomes: Annotated[tuple[DreamOutcome, ...], doc("What it did, and what it left.")]
    calls: Annotated[int, doc("The model calls that it made.")]
    tokens: Annotated[int, doc("The tokens that they used.")]
    errors: Annotated[tuple[Problem, ...], doc("What went wrong.")]
    warnings: Annotated[tuple[Problem, ...], doc("Oddities, and reviews that are failing.")]
    turns_read: Annotated[int, doc("The person's turns that it showed to a model.")] = 0
    turns_left: Annotated[int, doc("Those that are still unread, for later nights.")] = 0
    narrowed: Annotated[
        bool, doc("Whether it read only a part, as with `--project`, `--runtime` or `--until`.")
    ] = False
    trigger: Annotated[
        str | None, doc("`mcp` or `failures`. Null if it was due, or a person ran it.")
    ] = None
    why: Annotated[str | None, doc("With a `trigger`: why it ran.")] = None


class ThinkRow(Row, kw_only=True):
    """One run of background thinking."""

    id: Annotated[str, doc("Give it to `think show`.")]
    question: Annotated[str, doc("What it thinks about.")]
    status: Annotated[Status, doc("`declined`: by the gate. `interrupted`: it was killed.")]
    stop: Annotated[Stop | None, doc("The rule that ended its steps.")]
    trigger: Annotated[Trigger, doc("What started it.")]
    runtime: Annotated[str | None, doc("The runtime whose model it uses.")]
    session_id: Annotated[str | None, doc("The session that it is for.")]
    started: Annotated[str, doc("When it began.")]
    updated: Annotated[str, doc("When it last changed.")]
    forced: Annotated[bool, doc("Whether it was told to pass the gate.")]
    complexity: Annotated[int | None, doc("The gate's score, from 1 to 10.")]
    reason: Annotated[str | None, doc("The gate's reason.")]
    steps: Annotated[int, doc("The thoughts so far.")]
    confidence: Annotated[float | None, doc("The highest of the kept thoughts, from 0 to 1.")]
    calls: Annotated[int, doc("The model calls that it made.")]
    tokens: Annotated[int, doc("The tokens that they used.")]
    resumes: Annotated[int, doc("How often it was taken up again.")]
    injected_at: Annotated[str | None, doc("When a session was given its insights.")]
    error: Annotated[str | None, doc("Of a failed run: the error's type and message.")]
    path: Annotated[str, doc("Its folder.")]


class ThinkTreeRow(ThinkRow, kw_only=True):
    """One run of background thinking, with all that it thought."""

    thoughts: Annotated[tuple[Thought, ...], doc("Its tree, in the order of the steps.")]
    insights: Annotated[tuple[Insight, ...], doc("What it concluded, the surest first.")]
    pending_questions: Annotated[tuple[str, ...], doc("What is still open.")]
    failures: Annotated[tuple[Failure, ...], doc("Its last 20 errors, the earliest first.")]

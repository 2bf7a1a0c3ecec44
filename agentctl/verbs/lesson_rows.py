"""The item of `lessons`."""

from typing import Annotated

from agentctl.core.projects import Scope
from agentctl.verbs.queries import CandidateKind, LessonState, Outcome
from agentctl.verbs.rows import Row, doc

# With no repeat in this many sessions that were read, a lesson is quiet.
QUIET_AFTER = 10
IN_PLACE = ("active", "stale", "edited")
# In place of the description of one that was learned in an excluded project.
EXCLUDED = "(excluded)"


class LessonRow(Row, kw_only=True):
    """One learned skill or memory, and whether its trouble came back."""

    name: Annotated[str, doc("Give it to `curate history`.")]
    kind: Annotated[CandidateKind, doc("What it was written as.")]
    runtime: Annotated[str, doc("The runtime that loads it.")]
    scope: Annotated[Scope, doc("Where it applies.")]
    project: Annotated[str | None, doc("Its project's folder, where that is known.")]
    state: Annotated[LessonState, doc("`edited` and `deleted` are a person's doing.")]
    description: Annotated[str | None, doc("Null once it is no longer in place.")]
    path: Annotated[str, doc("The file that holds it, or held it.")]
    first_adopted_at: Annotated[str, doc("When its first version went live.")]
    adopted_at: Annotated[str, doc("When its present version went live.")]
    sessions: Annotated[int, doc("Those in its scope since then.")] = 0
    unread: Annotated[int, doc("Of those, how many have not been searched for a repeat yet.")] = 0
    repeats: Annotated[int, doc("Of those, how many met its correction or failure again.")] = 0
    outcome: Annotated[
        Outcome, doc(f"`quiet`: no repeat, and at least {QUIET_AFTER} sessions were read.")
    ] = "too_early"
    last_recurred: Annotated[str | None, doc("Its latest repeat, under any version.")] = None
    earlier_repeats: Annotated[int, doc("Sessions with a repeat under earlier versions.")] = 0
    contradicted_by: Annotated[
        tuple[str, ...], doc("The waiting candidates in which a person said otherwise.")
    ] = ()
    counted_since: Annotated[
        str | None, doc("Set when sessions before this time may have been deleted.")
    ] = None
    shared: Annotated[bool, doc("Whether it came from another agent, by `curate share`.")] = False
    note: Annotated[str | None, doc("What the figures leave out, in words.")] = None


def by_concern(row: LessonRow) -> tuple[bool, int, bool, int, str]:
    """Sorts first what a person should look at first."""
    return not row.contradicted_by, -row.repeats, row.outcome != "quiet", -row.sessions, row.name

"""The table of verbs, and the one function that answers a query for one home.

This is the one place that imports by a string. `health` and `learn` lie above the verbs that they
are built from, so no import could name them here. A test holds each line against its module.
"""

from collections.abc import Callable, Mapping
from datetime import date
from functools import cache
from importlib import import_module  # noqa: TID251
from operator import attrgetter
from types import ModuleType
from typing import Any, NamedTuple

import msgspec

from agentctl.core.errors import AgentctlError, BadInput, did_you_mean
from agentctl.core.home import Home, Narrowing
from agentctl.core.problems import Problem, Problems
from agentctl.core.redaction import redact
from agentctl.core.times import parse_since
from agentctl.verbs import queries, rows
from agentctl.verbs.answer import AgentCounts, Answer
from agentctl.verbs.queries import Narrowed, Query


class Shape(NamedTuple):
    """A verb's row type, and the fields that order its rows."""

    # Within this package. No verb pays for importing the rows of all the others.
    place: str
    order: tuple[str, ...]
    descending: bool = True

    @property
    def row(self) -> type[rows.Row]:
        module, _, name = self.place.partition(".")
        row: type[rows.Row] = getattr(import_module(f"agentctl.verbs.{module}"), name)
        return row


class Verb(NamedTuple):
    query: type[Query]
    # Its `run(home, query, problems)` returns the rows; past the limit, one more is enough.
    # It is imported when it is needed, so that no verb pays for another's libraries.
    module: str
    shape: Shape
    # A flag of the query that asks for another kind of row.
    variant: tuple[str, Shape] | None = None
    package: str = "verbs"
    # A flag that asks for the usual rows, ordered by these fields.
    ranking: tuple[str, tuple[str, ...]] | None = None

    def load(self) -> ModuleType:
        return import_module(f"agentctl.{self.package}.{self.module}")


def _of_health(query: type[Query], module: str, row: str) -> Verb:
    return Verb(query, module, Shape(row, ("agent",), descending=False), package="health")


def _of_curation(query: type[Query], row: str) -> Verb:
    return Verb(query, "showing", Shape(f"curate_rows.{row}", ()), package="learn.curate")


_FILE_NAMES = ("path", "cwd", "session_id", "resume")
_OF_ALL_HISTORY = (
    queries.Grep,
    queries.Secrets,
    queries.Perms,
    queries.Gaps,
    queries.ListSessions,
    queries.Recall,
    queries.WorkspaceBlame,
    queries.Usage,
)

_VERBS = (
    Verb(
        queries.Grep,
        "grep",
        Shape("rows.Hit", ("timestamp", "event_id")),
        ("count", Shape("rows.HitCount", ("agent",), descending=False)),
    ),
    Verb(
        queries.Perms,
        "perms",
        Shape("rows.Refusal", ("last_seen",)),
        ("all", Shape("rows.DecisionRow", ("timestamp", "event_id"))),
        ranking=("approved", ("count", "last_seen")),
    ),
    Verb(queries.Secrets, "secrets", Shape("rows.SecretRow", ("last_seen", "session_id", "kind"))),
    Verb(queries.Gaps, "gaps", Shape("rows.GapRow", ("sessions", "worth", "count", "last_seen"))),
    Verb(queries.ListSessions, "session_list", Shape("rows.SessionRow", ("timestamp", "path"))),
    Verb(queries.ShowSession, "session_show", Shape("rows.EventRow", ())),
    Verb(queries.FollowSession, "session_follow", Shape("rows.NewEvents", ())),
    Verb(queries.Recall, "recall", Shape("rows.Recalled", ("score", "timestamp", "event_id"))),
    Verb(queries.Usage, "usage", Shape("usage_rows.UsageRow", ("priced_usd",))),
    Verb(queries.ListMemory, "memory", Shape("rows.MemoryRow", ("modified", "path"))),
    Verb(
        queries.ListSkills, "skills", Shape("rows.SkillRow", ("name", "runtime"), descending=False)
    ),
    Verb(queries.ListCandidates, "candidates", Shape("rows.CandidateRow", ("created_at", "id"))),
    Verb(queries.ListLessons, "lessons", Shape("lesson_rows.LessonRow", ("adopted_at", "name"))),
    _of_curation(queries.ShowCandidate, "ShownRow"),
    _of_curation(queries.LessonHistory, "VersionRow"),
    Verb(queries.ListCopies, "copies", Shape("copy_rows.CopyRow", ("agent",), descending=False)),
    Verb(queries.ListJobs, "jobs", Shape("job_rows.JobRow", ("started", "job"))),
    Verb(queries.DreamLog, "dream_log", Shape("run_rows.DreamRow", ("started",))),
    Verb(queries.ListThinking, "thinking", Shape("run_rows.ThinkRow", ("started", "id"))),
    Verb(queries.ShowThinking, "thinking", Shape("run_rows.ThinkTreeRow", ("started", "id"))),
    Verb(queries.WorkspaceChanges, "ws_changes", Shape("rows.ChangeRow", ("timestamp",))),
    Verb(queries.WorkspaceBlame, "ws_blame", Shape("rows.EditRow", ("timestamp",))),
    Verb(
        queries.WorkspaceSearch,
        "ws_search",
        Shape("rows.MatchRow", ("path", "line"), descending=False),
    ),
    _of_health(queries.Status, "status", "health_rows.StatusRow"),
    _of_health(queries.Doctor, "doctor", "health_rows.CheckRow"),
    _of_health(queries.Report, "report", "report_rows.ReportRow"),
)
VERBS: Mapping[str, Verb] = {str(verb.query.__struct_config__.tag): verb for verb in _VERBS}


def name_of(query: Query) -> str:
    return str(query.__struct_config__.tag)


def shape_of(query: Query) -> Shape:
    verb = VERBS[name_of(query)]
    if verb.variant and getattr(query, verb.variant[0]):
        return verb.variant[1]
    if verb.ranking and getattr(query, verb.ranking[0]):
        return verb.shape._replace(order=verb.ranking[1])
    return verb.shape


def make_query(verb: str, options: Mapping[str, object]) -> Query:
    """A checked query from a caller's words."""
    if verb not in VERBS:
        raise BadInput(
            f"there is no verb {verb!r}{did_you_mean(verb, VERBS)}",
            hint=f"use one of {', '.join(VERBS)}",
            code="unknown_verb",
        )
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(since := given.get("since"), str | date):
        given["since"] = parse_since(str(since))
    if issubclass(VERBS[verb].query, Narrowed) and given.keys() & Narrowing.__struct_fields__:
        from agentctl.verbs.narrowing import settled

        given |= settled(given)
    for repeatable in ("role", "glob", "by"):
        if isinstance(given.get(repeatable), str):
            given[repeatable] = [given[repeatable]]
    try:
        return msgspec.convert(given, VERBS[verb].query)
    except (msgspec.ValidationError, UnicodeError) as error:
        from agentctl.verbs.options import mistake_in

        raise mistake_in(given, verb, VERBS[verb].query) from error


def in_order(items: list[Any], query: Query) -> tuple[list[Any], bool]:
    """The items that the query's limit lets through, in its order, and whether it cut any."""
    shape = shape_of(query)
    if shape.order:
        items.sort(key=attrgetter(*shape.order), reverse=shape.descending)
    # Every agent has one of these, and a count is of all the hits.
    cut = 0 < query.limit < len(items) and shape.row not in (rows.HitCount, rows.NewEvents)
    return (items[: query.limit] if cut else items), cut


def narrowed_for(query: Query, home: Home) -> Home:
    if isinstance(query, Narrowed) and (to := Narrowing(query.project, query.runtime, query.until)):
        return msgspec.structs.replace(home, narrowing=to)
    return home


def answer(home: Home, query: Query, is_for_owner: bool = False) -> Answer[Any]:
    problems = Problems(home.agent, query.timeout)
    problems.is_for_owner = is_for_owner
    home = narrowed_for(query, home)
    module = VERBS[name_of(query)].load()
    run: Callable[[Home, Query, Problems], list[rows.Row]] = module.run
    try:
        found = run(home, query, problems)
    except AgentctlError as error:
        if query.redact:
            error.message, error.hint = redact(error.message), redact(error.hint)
            error.args = (error.message,)
        raise
    is_answered_in_full = found and getattr(query, "session", None)
    if isinstance(query, _OF_ALL_HISTORY) and not is_answered_in_full:
        from agentctl.runtimes.unread import name_unread

        name_unread(home, problems)
    return answer_of(found, query, problems)


def answer_of(found: list[Any], query: Query, problems: Problems) -> Answer[Any]:
    shown = cache(redact) if query.redact else str
    # Before they are ordered, or a row's place would tell of a secret in its path.
    _show_names(found if query.redact else [], shown)
    items, truncated = in_order(found, query)

    def told(problem: Problem) -> Problem:
        hint = problem.hint and shown(problem.hint)
        return msgspec.structs.replace(problem, message=shown(problem.message), hint=hint)

    return Answer(
        items=items,
        truncated=truncated,
        agents=AgentCounts(asked=1, answered=1),
        errors=list(map(told, problems.errors)),
        warnings=list(map(told, problems.warnings)),
    )


def _show_names(found: list[Any], shown: Callable[[str], str]) -> None:
    """A verb redacts what files hold. Their names can hold a secret as well."""
    for row in found:
        for field in _FILE_NAMES:
            if isinstance(name := getattr(row, field, None), str):
                setattr(row, field, shown(name))
        if isinstance(row, rows.Hit) and (row.before or row.after):
            _show_names([*(row.before or ()), *(row.after or ())], shown)
        elif isinstance(row, rows.NewEvents):
            _show_names(row.events, shown)

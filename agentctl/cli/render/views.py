"""The columns that each type of row is shown in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from agentctl.cli.render import doctor, jobs, lessons, status
from agentctl.cli.render.conversation import Conversation, speaker, speaker_style
from agentctl.cli.render.table import Cell, Column, Screen, table
from agentctl.cli.render.text import (
    local_time,
    short_event_ids,
    short_ids,
    short_path,
    short_size,
)
from agentctl.cli.render.thinking import drawn, percent
from agentctl.cli.streams import BOLD, DIM, GREEN, RED, YELLOW
from agentctl.core.events import strings_in
from agentctl.verbs import (
    curate_rows,
    health_rows,
    job_rows,
    lesson_rows,
    rows,
    run_rows,
    usage_rows,
)

# From this width on, a column of event ids leaves enough room for the text.
WIDE = 100
_STYLES = {"denied": RED, "deleted": RED, "allowed": GREEN, "added": GREEN, "stale": YELLOW}


class _HitLine(NamedTuple):
    agent: str = ""
    time: str = ""
    session: str = ""
    event: str = ""
    who: Cell | None = None
    text: Cell | None = None


def render(items: Sequence[Any], screen: Screen) -> Iterable[str]:
    kind = type(items[0])
    if kind is curate_rows.ShownRow:
        from agentctl.cli.render.curating import candidate_page

        return [line for item in items for line in candidate_page(item, screen)]
    if issubclass(kind, usage_rows.UsageRow):
        from agentctl.cli.render import usage

        return table(usage.columns(items), screen)
    if not issubclass(kind, rows.Row):
        from agentctl.cli.render.groups import columns_of

        return table(columns_of(items), screen)
    if kind is rows.Refusal:
        from agentctl.cli.render.permissions import page

        return page([item for item in items if isinstance(item, rows.Refusal)], screen)
    if kind is rows.EventRow:
        return Conversation(screen).lines(items)
    if kind is run_rows.ThinkTreeRow:
        return drawn([item for item in items if isinstance(item, run_rows.ThinkTreeRow)], screen)
    columns = VIEWS[kind](items)
    # A view with lines of its own between the items, as with -C, places the agent itself.
    if columns[0].header != "agent":
        columns.insert(0, _agents([item.agent for item in items]))
    return table(columns, screen)


def _agents(names: Sequence[str]) -> Column:
    return Column("agent", names if set(names) - {"self", ""} else [], least=12)


def _field(items: Sequence[object], name: str, header: str = "", **layout: Any) -> Column:
    values = (getattr(item, name) for item in items)
    cells = [value if isinstance(value, str | int) else None for value in values]
    return Column(header or name, cells, **layout)


def _verdict(items: Sequence[object], name: str, drop: int = 0) -> Column:
    words = [getattr(item, name) for item in items]
    return Column(name, [word and Cell(word, _STYLES.get(word, "")) for word in words], drop=drop)


def _time(items: Sequence[object], name: str, header: str, drop: int = 0) -> Column:
    return Column(header, [local_time(getattr(item, name)) for item in items], drop=drop, style=DIM)


def _session(items: Sequence[Any], drop: int = 0) -> Column:
    return Column("session", short_ids(item.session_id for item in items), drop=drop)


def _path(items: Sequence[object], name: str, header: str, drop: int) -> Column:
    paths = [short_path(getattr(item, name)) for item in items]
    return Column(header, paths, least=24, drop=drop, style=DIM, keep_end=True)


def _excerpt(item: rows.Hit | rows.MatchRow | rows.Recalled) -> Cell:
    return Cell(item.text, match=(item.match_start, item.match_end))


def _hits(hits: Sequence[rows.Hit]) -> list[Column]:
    spaced = any(hit.before or hit.after for hit in hits)
    lines: list[_HitLine] = []
    sessions = short_ids(hit.session_id for hit in hits)
    events = short_event_ids(hit.event_id for hit in hits)
    for hit, session, event in zip(hits, sessions, events, strict=True):
        if spaced and lines:
            lines.append(_HitLine())
        who = Cell(speaker(hit), speaker_style(hit))
        time = local_time(hit.timestamp)
        lines += map(_neighbour, hit.before or ())
        lines.append(_HitLine(hit.agent, time, session, event, who, _excerpt(hit)))
        lines += map(_neighbour, hit.after or ())
    return [
        _agents([line.agent for line in lines]),
        Column("time", [line.time for line in lines], drop=2, style=DIM),
        Column("session", [line.session for line in lines]),
        Column("event", [line.event for line in lines], drop=3, style=DIM, from_width=WIDE),
        Column("from", [line.who for line in lines], least=12, drop=1),
        Column("text", [line.text for line in lines], least=32),
    ]


def _neighbour(event: rows.EventRow) -> _HitLine:
    return _HitLine(who=Cell(speaker(event), DIM), text=Cell(event.text, DIM))


def _recalled(items: Sequence[rows.Recalled]) -> list[Column]:
    events = short_event_ids(item.event_id for item in items)
    speakers = [Cell(speaker(item), speaker_style(item)) for item in items]
    return [
        Column("score", [f"{item.score:.2f}" for item in items], drop=4, style=DIM),
        _time(items, "timestamp", "time", drop=2),
        _session(items),
        Column("event", events, drop=3, style=DIM, from_width=WIDE),
        Column("from", speakers, least=12, drop=1),
        Column("text", [_excerpt(item) for item in items], least=32),
    ]


def _counts(items: Sequence[rows.HitCount]) -> list[Column]:
    return [_field(items, "count")]


def _secrets(items: Sequence[rows.SecretRow]) -> list[Column]:
    return [
        _time(items, "last_seen", "last seen", drop=2),
        _session(items),
        _field(items, "runtime", drop=3),
        _field(items, "kind"),
        _field(items, "count"),
        _time(items, "first_seen", "first seen", drop=4),
    ]


def _decisions(items: Sequence[rows.DecisionRow]) -> list[Column]:
    inputs = [" ".join(text for _, text in strings_in(item.input)) for item in items]
    return [
        _time(items, "timestamp", "time", drop=1),
        _session(items, drop=2),
        _field(items, "lane", drop=3),
        _verdict(items, "decision"),
        _field(items, "cause"),
        _field(items, "tool", least=10),
        Column("input", inputs, least=24),
    ]


def _sessions(items: Sequence[rows.SessionRow]) -> list[Column]:
    return [
        _time(items, "timestamp", "last active"),
        _session(items),
        _field(items, "runtime", drop=1),
        _field(items, "lane", drop=2),
        _field(items, "job", least=10, drop=2),
        Column("size", [short_size(item.size) for item in items], drop=4),
        _path(items, "cwd", "directory", drop=3),
        _field(items, "title", least=30),
    ]


def _memories(items: Sequence[rows.MemoryRow]) -> list[Column]:
    return [
        _field(items, "name", least=20, style=BOLD),
        _field(items, "type", least=12),
        _field(items, "runtime", drop=2),
        Column("library", [", ".join(item.library or ()) or None for item in items], least=12),
        _time(items, "modified", "modified", drop=1),
        Column("about", [item.description or item.body[:1000] for item in items], least=24),
        _path(items, "path", "path", drop=3),
    ]


def _skills(items: Sequence[rows.SkillRow]) -> list[Column]:
    return [
        _field(items, "name", least=24, style=BOLD),
        _field(items, "runtime"),
        _verdict(items, "state", drop=1),
        Column("library", [(item.library_version or "")[:12] or None for item in items]),
        Column("pinned", ["yes" if item.pinned else None for item in items], drop=3),
        _field(items, "uses"),
        _field(items, "listing_tokens", "~listing"),
        _field(items, "body_tokens", "~body"),
        _field(items, "loaded_tokens", "~loaded", drop=3),
        _time(items, "last_used", "last used"),
        Column("jobs", [", ".join(item.jobs or ()) or None for item in items], least=12),
        _time(items, "modified", "modified", drop=4),
        _field(items, "description", least=24, drop=2),
        _path(items, "path", "path", drop=5),
    ]


def _candidates(items: Sequence[rows.CandidateRow]) -> list[Column]:
    return [
        _field(items, "id"),
        _time(items, "created_at", "noticed", drop=2),
        _field(items, "kind", drop=1),
        _verdict(items, "status"),
        _field(items, "count", drop=3),
        _session(items, drop=5),
        _field(items, "title", least=30),
        _field(items, "reason", least=20, drop=4),
    ]


def _dreams(items: Sequence[run_rows.DreamRow]) -> list[Column]:
    problems = [next(iter(item.errors + item.warnings), None) for item in items]
    return [
        _time(items, "started", "time"),
        _verdict(items, "status"),
        _field(items, "calls", drop=1),
        _field(items, "tokens", drop=2),
        _field(items, "summary", least=20),
        _field(items, "why", least=20),
        Column("problem", [each.message if each else None for each in problems], least=24),
    ]


def _gaps(items: Sequence[rows.GapRow]) -> list[Column]:
    best = (next((it.session_id for it in item.moments), None) for item in items)
    # A refusal's fix is a rule, which a cell might cut.
    fixes = [
        it.fix and ("see `sessions perms`" if it.kind == "refusal" else it.fix) for it in items
    ]
    return [
        _verdict(items, "priority", drop=3),
        _field(items, "sessions"),
        _field(items, "runtime", drop=4),
        _field(items, "kind"),
        _field(items, "title", "what", least=36),
        Column("then", fixes, least=20, drop=1),
        Column("session", short_ids(best), drop=2),
    ]


def _runs(items: Sequence[run_rows.ThinkRow]) -> list[Column]:
    return [
        _field(items, "id"),
        _time(items, "started", "started", drop=3),
        _verdict(items, "status"),
        _field(items, "trigger", drop=5),
        _field(items, "steps", drop=4),
        Column("confidence", [percent(item.confidence) for item in items], drop=2),
        _field(items, "question", least=30),
        _field(items, "error", least=20, drop=1),
    ]


def _changes(items: Sequence[rows.ChangeRow]) -> list[Column]:
    return [
        _time(items, "timestamp", "time", drop=1),
        _verdict(items, "change"),
        _field(items, "path", least=36, keep_end=True),
        Column("commit", [item.commit and item.commit[:8] for item in items], drop=2),
        _session(items, drop=3),
    ]


def _edits(items: Sequence[rows.EditRow]) -> list[Column]:
    events = short_event_ids(item.event_id for item in items)
    # Only where some edit was made in another worktree.
    elsewhere = items if len({item.path for item in items}) > 1 else []
    return [
        _time(items, "timestamp", "time"),
        _session(items),
        Column("event", events, drop=4, style=DIM, from_width=WIDE),
        _field(items, "runtime", drop=3),
        _field(items, "tool", drop=1),
        _path(elsewhere, "path", "path", drop=2),
        _field(items, "prompt", least=30),
    ]


def _matches(items: Sequence[rows.MatchRow]) -> list[Column]:
    return [
        _field(items, "path", least=20, keep_end=True),
        _field(items, "line", style=DIM),
        Column("text", [_excerpt(item) for item in items], least=30),
    ]


VIEWS: Mapping[type[rows.Row], Callable[[Any], list[Column]]] = {
    rows.Hit: _hits,
    rows.HitCount: _counts,
    rows.Recalled: _recalled,
    rows.SecretRow: _secrets,
    rows.DecisionRow: _decisions,
    rows.SessionRow: _sessions,
    rows.MemoryRow: _memories,
    rows.SkillRow: _skills,
    rows.CandidateRow: _candidates,
    lesson_rows.LessonRow: lessons.columns,
    curate_rows.VersionRow: lessons.history_columns,
    rows.GapRow: _gaps,
    run_rows.DreamRow: _dreams,
    run_rows.ThinkRow: _runs,
    rows.ChangeRow: _changes,
    rows.EditRow: _edits,
    rows.MatchRow: _matches,
    job_rows.JobRow: jobs.columns,
    health_rows.StatusRow: status.columns,
    health_rows.CheckRow: doctor.columns,
}

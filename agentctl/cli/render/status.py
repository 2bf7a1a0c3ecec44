"""`status` for a person: a line for each agent, the worst first, and then what to do."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from msgspec.structs import asdict

from agentctl.cli.render.table import Cell, Column, Screen, table
from agentctl.cli.render.text import one_line, wrap
from agentctl.cli.streams import BOLD, DIM, GREEN, MATCH, YELLOW
from agentctl.core.figures import age, counted, short_count
from agentctl.core.problems import Problem
from agentctl.health.alerts import MOST_TOLD_APART, Alert, alerts_of, contradictions
from agentctl.verbs.health_rows import Health, StatusRow
from agentctl.verbs.queries import Outcome

_ORDER = get_args(Health)
_NO_FAULTS = ("off", "paused", "unchecked", "recurred", "waiting")
_MOST_NAMED = 5
_STYLES = {"broken": MATCH, "ok": GREEN, "idle": DIM, "off": YELLOW}


def columns(rows: Sequence[StatusRow]) -> list[Column]:
    def funnel(name: str, header: str, drop: int) -> Column:
        return Column(header, [getattr(row.funnel, name) for row in rows], drop=drop)

    skills = [f"{it.skills.active}/{it.skills.stale}/{it.skills.archived}" for it in rows]
    lasts = (row.last_error for row in rows)
    errors = [f"{age(it.at)} {it.type}: {it.message}" if it else None for it in lasts]
    return [
        Column("agent", [row.agent for row in rows], least=12, style=BOLD),
        # In capitals, so that it stands out where there is no colour.
        Column("health", [Cell(_word(row), _STYLES[row.health]) for row in rows]),
        Column("review", [age(row.last_review) for row in rows], drop=3),
        Column("dream", [age(row.last_dream) for row in rows], drop=3),
        funnel("reviews", "reviews", 6),
        funnel("candidates", "ideas", 4),
        funnel("composed", "made", 2),
        funnel("used_again", "used", 2),
        Column("skills", skills, drop=5),
        Column("wait", [row.waiting.count or None for row in rows], drop=1, style=YELLOW),
        Column("tokens", [_tokens(row) for row in rows], drop=1),
        Column("last error", errors, least=18, drop=7, style=DIM),
    ]


def lines(rows: Sequence[StatusRow], errors: Sequence[Problem], screen: Screen) -> Iterator[str]:
    rows = sorted(rows, key=lambda row: _ORDER.index(row.health))
    silent = {error.agent for error in errors} - {row.agent for row in rows}
    yield from _contradicted(rows, screen)
    yield from table(columns(rows), screen)
    yield ""
    legend = "REVIEW, DREAM: time since the last. SKILLS: active/stale/archived. TOKENS: in 24h."
    yield from _paragraph(legend, DIM, screen)
    yield from _paragraph(_summary(rows, len(silent)), BOLD, screen)
    if jobs := _jobs(rows):
        yield from _paragraph(jobs, BOLD, screen)
    if outcomes := _outcomes(rows):
        yield from _paragraph(outcomes, BOLD, screen)
    if left := sum(row.turns_left for row in rows):
        backlog = f"{counted(left, 'turn')} of history left to read. Later nights go on with them."
        yield from _paragraph(backlog, BOLD, screen)
    for alert in [*alerts_of(rows, errors), *_recurred(rows), *_waiting(rows)]:
        yield from advice(alert, YELLOW if alert.code in _NO_FAULTS else MATCH, screen)


def advice(alert: Alert, style: str, screen: Screen) -> Iterator[str]:
    whose = "" if alert.agents in ([], ["self"]) else f"{', '.join(alert.agents)}: "
    yield ""
    yield from _paragraph(whose + alert.message, style, screen)
    # Not wrapped, so that a command can be copied whole.
    yield f"  fix: {one_line(alert.fix)}"


def _paragraph(text: str, style: str, screen: Screen) -> Iterable[str]:
    return (screen.paint(line, style) for line in wrap(one_line(text), screen.width))


def _word(row: StatusRow) -> str:
    return row.state.upper() if row.health == "broken" else row.state


def _tokens(row: StatusRow) -> Cell:
    budget = row.budget
    text = f"{short_count(budget.tokens)}/{short_count(budget.daily_tokens)}"
    return Cell(text, YELLOW if budget.is_nearly_spent else "")


def _summary(rows: Sequence[StatusRow], silent: int) -> str:
    healths = Counter(row.state for row in rows)
    parts = [f"{silent} not answering"] * bool(silent)
    parts += [f"{healths[health]} {health}" for health in (*_ORDER, "paused") if healths[health]]
    tokens = short_count(sum(row.budget.tokens for row in rows))
    made, used = (sum(getattr(it.funnel, key) for it in rows) for key in ("composed", "used_again"))
    return (
        f"{counted(len(rows) + silent, 'agent')}: {', '.join(parts)}. {tokens} tokens in 24 hours. "
        f"{counted(made, 'lesson')} since {rows[0].since[:10]}, {used} used again."
    )


def _jobs(rows: Sequence[StatusRow]) -> str | None:
    if not (jobs := [job for row in rows for job in row.jobs]):
        return None
    failing, overdue = (
        sum(it.failures > 0 for it in jobs),
        sum(bool(it.overdue_since) for it in jobs),
    )
    return f"{counted(len(jobs), 'job')}: {failing or 'none'} failing, {overdue or 'none'} overdue."


def _contradicted(rows: Sequence[StatusRow], screen: Screen) -> Iterator[str]:
    alerts = list(contradictions(rows))
    for alert in alerts[:MOST_TOLD_APART]:
        gap, *text = advice(alert, MATCH, screen)
        yield from (*text, gap)
    if more := len(alerts[MOST_TOLD_APART:]):
        yield from _paragraph(f"And {more} more like these: see `agentctl lessons`.", MATCH, screen)
        yield ""


def _outcomes(rows: Sequence[StatusRow]) -> str | None:
    total = sum((Counter(asdict(row.lessons)) for row in rows if row.lessons), Counter[str]())
    parts = [f"{total[it]} {it.replace('_', ' ')}" for it in get_args(Outcome) if total[it]]
    if not parts:
        return None
    unknown = sum(row.lessons is None for row in rows)
    missing = f" Not counted: {counted(unknown, 'agent')}." if unknown else ""
    return f"{counted(total.total(), 'lesson')} in place: {', '.join(parts)}.{missing}"


def _recurred(rows: Sequence[StatusRow]) -> Iterator[Alert]:
    owned = [(row.agent, it) for row in rows for it in row.recurred]
    if not owned:
        return
    names = [
        f"{'' if len(rows) == 1 else f'{agent}/'}{it.name} "
        f"({it.repeats} of {counted(it.sessions, 'session')})"
        for agent, it in sorted(owned, key=lambda each: -each[1].repeats)[:_MOST_NAMED]
    ]
    more = sum(row.lessons.recurred for row in rows if row.lessons) - len(names)
    whom = owned[0][0] if len({agent for agent, _ in owned}) == 1 else "all"
    yield Alert(
        "recurred",
        [],
        f"the trouble came back after {', '.join(names)}{f' and {more} more' if more else ''}",
        f"a night composes each again; see `agentctl lessons {whom} --outcome recurred`",
    )


def _waiting(rows: Sequence[StatusRow]) -> Iterator[Alert]:
    if not (waiting := [row for row in rows if row.waiting.count]):
        return
    count = counted(sum(it.waiting.count for it in waiting), "candidate waits", "candidates wait")
    longest = age(min(row.waiting.since or "" for row in waiting))
    whom = waiting[0].agent if len(waiting) == 1 else "all"
    commands = [
        f"`agentctl candidates {whom} --status {status}`"
        for status in ("staged", "needs_review")
        if any(getattr(row.waiting, status) for row in waiting)
    ]
    yield Alert(
        "waiting",
        [],
        f"{count} for a person, the oldest for {longest}",
        f"see {' and '.join(commands)}, then `agentctl curate adopt` or `reject`",
    )

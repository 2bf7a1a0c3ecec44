"""Where things go on a chart. Each is 1000 wide and 100 high, and is stretched to fit."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.times import from_epoch, recorded_time, to_epoch
from agentctl.store.thinking import ROOT, Thought
from agentctl.verbs.report_rows import Milestone, SkillLife

DAY = 86400
WIDTH, HEIGHT = 1000, 100
LEAST_DAYS = 14
MOST_COLUMNS = 130

# The state that a skill is in after each of these.
_STATE_AFTER = {
    "noticed": "noticed",
    "stale": "stale",
    "archive": "archived",
    **dict.fromkeys(("create", "merge", "restore", "revived", "update", "rollback"), "active"),
}
_IN_THE_PAST = {
    "create": "written",
    "update": "edited",
    "merge": "merged",
    "archive": "archived",
    "restore": "restored",
    "rollback": "rolled back",
    "withdraw": "withdrawn",
}
STEP, ROW, MARGIN = 56, 36, 18


def day_in_words(timestamp: str | None) -> str:
    if not (known := recorded_time(timestamp)):
        return ""
    moment = datetime.fromisoformat(known)
    year = f" {moment.year}" * (moment.year != time.gmtime().tm_year)
    return f"{moment.day} {moment:%b}{year}"


class Span:
    """From the first day with any history to the end of today, in columns of whole days."""

    def __init__(self, dates: Iterable[str]) -> None:
        self._end = (time.time() // DAY + 1) * DAY
        first = min(filter(None, map(recorded_time, dates)), default=None)
        days = max(LEAST_DAYS, (self._end - to_epoch(first)) / DAY if first else 0)
        self.days_a_column = math.ceil(days / MOST_COLUMNS)
        self.columns = math.ceil(days / self.days_a_column)
        self._start = self._end - self.columns * self.days_a_column * DAY
        self._column_of = cache(self._find_column)

    def x(self, timestamp: str) -> float:
        seconds = to_epoch(known) if (known := recorded_time(timestamp)) else self._start
        return round(WIDTH * min(max((seconds - self._start) / (self._end - self._start), 0), 1), 1)

    def label(self, column: int) -> str:
        return day_in_words(from_epoch(self._start + column * self.days_a_column * DAY))

    @property
    def labels(self) -> list[str]:
        return [self.label(0), self.label(self.columns // 2), "today"]

    def totals(self, counts: Iterable[tuple[str, float]]) -> list[float]:
        """For each column, from dates and their counts."""
        totals: list[float] = [0] * self.columns
        for date, count in counts:
            totals[self._column_of(date)] += max(0, count)
        return totals

    def _find_column(self, date: str) -> int:
        return min(int(self.x(f"{date}T12:00:00Z") / WIDTH * self.columns), self.columns - 1)


class Bars(NamedTuple):
    # The path of each series, by its name.
    paths: dict[str, str]
    totals: list[float]
    top: float
    width: float


def bars(series: Mapping[str, Sequence[float]]) -> Bars:
    """Stacked, the first series lowest."""
    totals = [sum(column) for column in zip(*series.values(), strict=True)]
    top, width = max(totals), WIDTH / len(totals)
    paths, floors = {}, [float(HEIGHT)] * len(totals)
    for name, values in series.items():
        pieces = []
        for column, value in enumerate(values):
            if value:
                height, left = HEIGHT * value / top, (column + 0.12) * width
                box = f"v-{height:.1f}h{0.76 * width:.1f}v{height:.1f}z"
                pieces.append(f"M{left:.1f} {floors[column]:.1f}{box}")
                floors[column] -= height
        paths[name] = "".join(pieces)
    return Bars(paths, totals, top, round(width, 2))


def shares(counts: Mapping[str, int], whole: int) -> Iterator[tuple[str, int, float, float]]:
    """Side by side: each name and count, with its left edge and its width."""
    left = 0.0
    for name, count in counts.items():
        width = WIDTH * count / (whole or 1)
        yield name, count, round(left, 1), round(width, 1)
        left += width


def stretches(life: SkillLife, span: Span) -> list[tuple[str, float, float]]:
    """Each state that it has been in, with where that starts and ends."""
    steps = [it for it in life.milestones if it.what in _STATE_AFTER]
    edges = [*(span.x(step.at) for step in steps), span.x(from_epoch(time.time()))]
    return [(_STATE_AFTER[step.what], edges[n], edges[n + 1]) for n, step in enumerate(steps)]


def story(life: SkillLife) -> list[Milestone]:
    steps = [replace(it, what=_IN_THE_PAST.get(it.what, it.what)) for it in life.milestones]
    steps += [Milestone(at=at, what="last used") for at in life.used_at[-1:]]
    return sorted(steps, key=lambda step: step.at)


def dots(times: Iterable[str], span: Span) -> str:
    """Strokes of no length, whose round caps stay round when the chart is stretched."""
    return "".join(f"M{x} 50h.01" for x in sorted(set(map(span.x, times))) if x)


class Node(NamedTuple):
    thought: Thought
    x: int
    y: int
    # The path from its parent.
    edge: str
    # Whether the surest thought that was kept builds on it, or is it.
    is_best: bool


class Drawing(NamedTuple):
    nodes: list[Node]
    width: int
    height: int
    margin: int = MARGIN


def drawing(thoughts: Sequence[Thought]) -> Drawing:
    """A thought whose parent has not come before it hangs from the question."""
    places, parents, is_continued, rows = {ROOT: (MARGIN, MARGIN)}, {}, set(), 0
    for thought in (it for it in thoughts if it.id not in places):
        parent = parents[thought.id] = thought.parent if thought.parent in places else ROOT
        places[thought.id] = places[parent]
    for id in _depth_first(parents):
        x, y = places[parents[id]]
        rows += parents[id] in is_continued
        places[id] = x + STEP, MARGIN + rows * ROW if parents[id] in is_continued else y
        is_continued.add(parents[id])
    kept = (it for it in thoughts if it.state == "kept")
    surest = max(kept, key=lambda it: it.confidence or 0, default=None)
    best = [surest.id if surest else ROOT]
    while best[-1] != ROOT:
        best.append(parents[best[-1]])
    nodes = [
        Node(it, *places[it.id], _edge(places[parents[it.id]], places[it.id]), it.id in best)
        for it in thoughts
        if it.id != ROOT
    ]
    return Drawing(nodes, max(x for x, _ in places.values()) + MARGIN, rows * ROW + 2 * MARGIN)


def _depth_first(parents: dict[int, int]) -> list[int]:
    lines: dict[int, tuple[int, ...]] = {ROOT: ()}
    for id, parent in parents.items():
        lines[id] = (*lines[parent], id)
    return sorted(parents, key=lines.__getitem__)


def _edge(start: tuple[int, int], end: tuple[int, int]) -> str:
    (x, y), (to_x, to_y) = start, end
    return f"M{x} {y}H{to_x}" if y == to_y else f"M{x} {y}V{to_y - 14}q0 14 14 14H{to_x}"

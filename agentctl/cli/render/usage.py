"""The table of `usage`, with its total."""

from collections.abc import Sequence

from msgspec import UNSET

from agentctl.cli.render.table import Cell, Column
from agentctl.cli.render.text import short_ids, short_path
from agentctl.cli.streams import BOLD, DIM, YELLOW
from agentctl.core.figures import dollars
from agentctl.verbs.usage_groups import joined
from agentctl.verbs.usage_rows import UsageRow


class Rest(UsageRow, kw_only=True):
    """The groups that a limit leaves out."""

    groups: int


def rest_of(items: Sequence[UsageRow]) -> UsageRow:
    return joined(Rest(agent="", groups=len(items)), items)


def columns(items: Sequence[UsageRow]) -> list[Column]:
    groups = [it for it in items if not isinstance(it, Rest)]
    sums = [it for it in items if isinstance(it, Rest)]
    names = [Cell(f"{it.groups:,} more", DIM) for it in sums]
    rows = list(items)
    if len(items) > 1:
        rows.append(joined(UsageRow(agent=""), items))
        names.append(Cell("total", BOLD))
    keys = _keys(groups)
    keys = [
        it._replace(cells=[*it.cells, *(names if it is keys[0] else [None] * len(names))])
        for it in keys
    ]
    # One session may be in several days or models, so their counts do not add up.
    is_summable = groups[0].day is groups[0].model is UNSET
    sessions = [it.sessions for it in (rows if is_summable else groups)]

    def figures(header: str, numbers: Sequence[int], drop: int) -> Column:
        cells = [f"{it:,}" for it in numbers] + [""] * (len(rows) - len(numbers))
        return Column(header, cells, drop=drop, is_figure=True)

    return [
        *keys,
        figures("sessions", sessions if groups[0].session_id is UNSET else [], drop=3),
        figures("input", [it.input_tokens for it in rows], drop=2),
        figures("output", [it.output_tokens for it in rows], drop=1),
        figures("cache read", [it.cache_read_tokens for it in rows], drop=4),
        figures("cache write", [it.cache_write_tokens for it in rows], drop=5),
        Column("cost", [_cost(it) for it in rows], is_figure=True),
    ]


def _keys(groups: Sequence[UsageRow]) -> list[Column]:
    first = groups[0]

    def cells(values: Sequence[object]) -> list[Cell | str]:
        return [it if it and isinstance(it, str) else Cell("(none)", DIM) for it in values]

    def key(field: str, header: str = "", least: int | None = 14) -> list[Column]:
        values = [getattr(it, field) for it in groups]
        if values[0] is UNSET:
            return []
        if field == "session_id":
            values = short_ids(values)
        elif field == "project":
            values = [short_path(it) for it in values]
        return [Column(header or field, cells(values), least, keep_end=field == "project")]

    labels = zip(first.__struct_fields__, first.__struct_encode_fields__, strict=True)
    found = [
        *key("day", least=None),
        *(it for field, name in labels if name != field for it in key(field, name.split(":")[1])),
        *key("project", least=20),
        *key("job"),
        *key("session_id", "session", least=None),
        *key("runtime", least=None),
        *key("model", least=20),
    ]
    is_named = any(it.agent not in ("self", "all") for it in groups)
    return [*key("agent"), *found] if is_named or not found else found


def _cost(row: UsageRow) -> Cell:
    priced = dollars(row.priced_usd)
    if row.cost_usd is not None:
        return Cell(priced)
    return Cell(f"{priced} + unpriced" if row.priced_usd else "unpriced", YELLOW)

"""The columns of `lessons` and `curate history`."""

from collections.abc import Sequence

from agentctl.cli.render.table import Cell, Column
from agentctl.cli.render.text import local_time, short_ids, short_path
from agentctl.cli.streams import BOLD, DIM, GREEN, RED, YELLOW
from agentctl.verbs.curate_rows import VersionRow
from agentctl.verbs.lesson_rows import LessonRow

_STYLES = {"recurred": YELLOW, "quiet": GREEN, "too_early": DIM}


def columns(rows: Sequence[LessonRow]) -> list[Column]:
    places = [short_path(it.project) if it.project else it.scope for it in rows]
    runtimes = [it.runtime for it in rows]
    return [
        Column("name", [it.name for it in rows], least=20, style=BOLD),
        Column("kind", [it.kind for it in rows], drop=5),
        Column("runtime", runtimes if len(set(runtimes)) > 1 else [], drop=3),
        Column("scope", places, least=12, drop=2, keep_end=True),
        Column("state", [_state(it) for it in rows]),
        Column("adopted", [local_time(it.adopted_at) for it in rows], drop=4, style=DIM),
        # A plus, since some may have been deleted.
        Column("sessions", [f"{it.sessions}+" if it.counted_since else it.sessions for it in rows]),
        Column("unread", [it.unread or None for it in rows], drop=1),
        Column("repeats", [it.repeats for it in rows]),
        Column("earlier", [it.earlier_repeats or None for it in rows]),
        Column("outcome", [Cell(it.outcome, _STYLES[it.outcome]) for it in rows]),
        Column("about", [it.description for it in rows], least=20, drop=6),
    ]


def history_columns(versions: Sequence[VersionRow]) -> list[Column]:
    return [
        Column("time", [local_time(each.at) for each in versions]),
        Column("change", [each.change for each in versions]),
        Column("action", [each.action for each in versions]),
        Column(
            "sessions", [" ".join(short_ids(each.sessions)) for each in versions], least=17, drop=1
        ),
        Column("reason", [each.reason for each in versions], least=24),
    ]


def _state(row: LessonRow) -> Cell:
    return Cell("CONTRADICTED", RED) if row.contradicted_by else Cell(row.state)

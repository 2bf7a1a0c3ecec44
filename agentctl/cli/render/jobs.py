"""The columns of `jobs`."""

from collections.abc import Sequence

from agentctl.cli.render.table import Cell, Column
from agentctl.cli.render.text import local_time, short_ids
from agentctl.cli.streams import BOLD, DIM, GREEN, RED, YELLOW
from agentctl.store.job_runs import cause_in
from agentctl.verbs.job_rows import JobRow

_STYLES = {"ok": GREEN, "running": "", "skipped": YELLOW}


def columns(rows: Sequence[JobRow]) -> list[Column]:
    return [
        Column("started", [local_time(it.started) for it in rows], style=DIM),
        Column("job", [it.job for it in rows], least=12, style=BOLD),
        Column("status", [Cell(it.status, _STYLES.get(it.status, RED)) for it in rows]),
        Column("runs", [it.count if it.count > 1 else None for it in rows]),
        Column(
            "seconds", [None if it.seconds is None else round(it.seconds) for it in rows], drop=2
        ),
        Column("exit", [it.exit for it in rows], drop=3),
        Column("session", short_ids(it.session_id for it in rows), drop=1),
        Column("error", [it.error and cause_in(it.error) for it in rows], least=24, keep_end=True),
    ]

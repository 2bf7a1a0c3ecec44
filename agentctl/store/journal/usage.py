"""The tokens that each transcript held, kept for when it is gone. A file for each month."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from agentctl.core.files import list_folder
from agentctl.core.problems import Problems
from agentctl.store.journal import JournalEntry, Log
from agentctl.store.places import state_dir

MARK_BYTES = 8

_NAME = re.compile(r"usage-(\d{4}-\d\d)\.jsonl")
_Count = Annotated[int, Meta(ge=0)]


class Quarter(Struct, frozen=True, array_like=True, gc=False):
    """What was used of one model in a quarter of an hour."""

    # Seconds since the epoch, before the year 10000.
    start: Annotated[int, Meta(ge=0, lt=253_402_300_800)]
    model: str
    provider: str
    # Input, output, cache reads, cache writes, and those of the writes that last an hour.
    counts: tuple[_Count, _Count, _Count, _Count, _Count]
    # The runtime's own or the library's, and None if neither had one.
    cost_usd: Annotated[float, Meta(ge=0)] | None
    is_own_cost: bool


class Used(JournalEntry, frozen=True, kw_only=True):
    """One transcript's totals. `at` is the start of its last quarter, and picks the file."""

    runtime: str
    session_id: str
    # Where the session began. Both are None in an excluded project.
    cwd: str | None
    project: str | None
    job: str | None
    quarters: tuple[Quarter, ...]
    # A hash of each reply's id, by which a fork's copy of it is known.
    marks: bytes

    def __post_init__(self) -> None:
        if not self.marks or len(self.marks) % MARK_BYTES:
            raise ValueError("its marks are cut short")


class _Month(Log[Used]):
    def _decoded(
        self, lines: Iterable[bytes], problems: Problems
    ) -> Iterator[tuple[int, Used | Exception]]:
        # It is written whole, so a line with no end is damaged, and not still coming.
        return super()._decoded((it if it[-1:] == b"\n" else it + b"\n" for it in lines), problems)


def usage_log(home: Path, month: str) -> Log[Used]:
    return _Month(state_dir(home) / "journal" / f"usage-{month}.jsonl", Used)


def usage_logs(home: Path, problems: Problems) -> dict[str, Log[Used]]:
    """By month, the latest first."""
    names = (it.name for it in list_folder(state_dir(home) / "journal", problems))
    months = [found[1] for name in names if (found := _NAME.fullmatch(name))]
    return {month: usage_log(home, month) for month in sorted(months, reverse=True)}

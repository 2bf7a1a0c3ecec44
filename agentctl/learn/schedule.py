"""When the dream-cycle is meant to run."""

from collections.abc import Iterable
from datetime import datetime, tzinfo

from agentctl.core.errors import BadInput
from agentctl.core.times import format_time, horizon
from agentctl.store.journal.diary import Dream


def last_scheduled(schedule: str, by: float, zone: tzinfo | None = None) -> str | None:
    """The latest time of a schedule up to that epoch time. None for `off`."""
    from cronsim import CronSim, CronSimError

    if schedule.lower() == "off":
        return None
    # With no zone it is local, as cron's times are. The second makes this very minute count.
    local = datetime.fromtimestamp(by + 1, zone)
    try:
        scheduled = next(CronSim(schedule, local, reverse=True), None)
    except CronSimError as error:
        raise BadInput(
            f"cannot use {schedule!r} for DREAM_SCHEDULE: {str(error).lower()}",
            hint="unset the variable, or set `dream_schedule` with `agentctl agents set` and apply",
        ) from error
    return format_time(scheduled) if scheduled else None


def has_dreamt_since(scheduled: str, dreams: Iterable[Dream]) -> bool:
    latest = horizon()
    return any(scheduled <= dream.at < latest for dream in dreams if not dream.narrowed)

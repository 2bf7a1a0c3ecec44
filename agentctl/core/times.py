"""Times. Inside agentctl each is UTC text of one width, so that text order is time order."""

import re
from datetime import UTC, datetime, timedelta

from agentctl.core.errors import BadInput

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AGO = (
    r"(\d{1,9}(?:\.\d+)?) ?"
    r"(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)(?: ago)?"
)
_YEAR_FIRST = r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)"
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y")
# Epoch seconds pass this in the year 5138; epoch milliseconds passed it in 1973.
_MILLISECONDS_FROM = 10**11


def format_time(moment: datetime) -> str:
    """A time with no zone is local."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def now() -> str:
    return format_time(datetime.now(UTC))


def from_epoch(seconds: float) -> str:
    """Times beyond the calendar, which `touch` can give a file, become its first or last day."""
    return format_time(datetime.fromtimestamp(min(max(seconds, 0), 253402214400), UTC))


def to_epoch(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def recorded_time(value: object) -> str | None:
    """A time that a program stored, as text or as an epoch number. With no zone it is UTC."""
    try:
        if isinstance(value, str):
            moment = _parse_date(value)
            return format_time(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
        if isinstance(value, int | float) and not isinstance(value, bool):
            return from_epoch(value / 1000 if value > _MILLISECONDS_FROM else value)
    except (ValueError, OverflowError):
        pass
    return None


def parse_since(text: str, now: datetime | None = None) -> str:
    """The time that a `--since` value stands for. With no zone it is the caller's local time."""
    now = now or datetime.now(UTC)
    word = " ".join(text.lower().split())
    cause = "it is not a duration, a date or a timestamp"
    try:
        if word in ("today", "yesterday"):
            day = now.astimezone().date() - timedelta(days=word == "yesterday")
            return format_time(datetime.combine(day, datetime.min.time()))
        if re.fullmatch(r"[\d.]+\s*M(?i:\s+ago)?", text.strip()):
            cause = "M could mean minutes or months"
        elif ago := re.fullmatch(_AGO, word):
            return from_epoch(now.timestamp() - float(ago[1]) * _SECONDS[ago[2][0]])
        elif re.match(r"\d\d?[-/.]\d\d?[-/.]\d", word):
            cause = "day and month could be in either order, so put the year first"
        else:
            return format_time(_parse_date(word))
    except (ValueError, OverflowError) as error:
        if re.match(_YEAR_FIRST, word) and "isoformat" not in str(error):
            cause = str(error)
    raise BadInput(
        f"cannot use {text!r} for --since: {cause}",
        hint="use 90m, 24h, 30d, 2w, yesterday, 2026-12-01 or 2026-12-01T09:30:00Z",
        code="bad_date",
    )


def _parse_date(text: str) -> datetime:
    text = re.sub(r" ?(UTC|GMT)$", "Z", text.strip().upper())
    if date := re.match(_YEAR_FIRST, text):
        clock = re.sub(r"^[ T]+(\d:)", r"T0\1", text[date.end() :])
        # Any character may part a date from its time, so `-05:00` would be read as five o'clock.
        if not clock.startswith(("+", "-")):
            return datetime.fromisoformat(f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}{clock}")
        raise ValueError("an offset needs a time before it")
    for spelling in _NAMED_MONTHS:
        try:
            return datetime.strptime(text.replace(",", ""), spelling)  # noqa: DTZ007
        except ValueError:
            continue
    return datetime.fromisoformat(text)

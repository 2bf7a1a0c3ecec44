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
_NAMED_MONTH = r"(?i)(\d\d?[\s,-]+[a-z]{3,9}|[a-z]{3,9}[\s,]+\d\d?)[\s,-]+\d{4},?"
_MONTH = (
    r"\d{4}[-/.]\d\d?|\d\d?[-/.]\d{4}"
    r"|(last |\d{4},? )?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*(,? \d{4})?"
)
_CLOCK = r"\d:\d|\d ?[ap]m|noon|midnight|\dt\d|^\d{4}[-/.]\d\d?[-/.]\d\d? \d"
_TICK = timedelta(milliseconds=1)
_LONGEST_SPELLING = 100
_NO_TIME = "it is not a duration, a date or a timestamp"
# The library would make a guess at each of these.
_DOUBTFUL = (
    (r"\d\s*M\b", "M could mean minutes or months"),
    (
        r"^(?!(\d\d?)\D\1\D\d{4})(0?\d|1[0-2])[-/. ](0?\d|1[0-2])([-/. ]\d|$)"
        r"|^\d\d?[-/.]\d\d?[-/.]\d\d?\b|(?i:^[a-z]+,?) (0?\d|1[0-2])[-/.](0?\d|1[0-2])[-/.]",
        "day and month could be in either order, so put the year first or name the month",
    ),
    (r"(?i)\b(IST|CST|BST|AST)\b", "several time zones have that name, so give an offset"),
    (r"(?i)^this (week|month|year)", "it names no one day, so give its first, such as `monday`"),
    (r"(?i)^([-+].*|[\d.]*|[a-z]{1,2})$", _NO_TIME),
)
# Epoch seconds pass this in the year 5138; epoch milliseconds passed it in 1973.
_MILLISECONDS_FROM = 10**11
_DRIFT_SECONDS = 3600


def format_time(moment: datetime) -> str:
    """A time with no zone is local."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def now() -> str:
    return format_time(datetime.now(UTC))


def horizon() -> str:
    """A record dated later was written by a clock that was ahead, and must hold nothing up."""
    return from_epoch(datetime.now(UTC).timestamp() + _DRIFT_SECONDS)


def from_epoch(seconds: float) -> str:
    """Times beyond the calendar, which `touch` can give a file, become its first or last day."""
    return format_time(datetime.fromtimestamp(min(max(seconds, 0), 253402214400), UTC))


def to_epoch(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def recorded_time(value: object) -> str | None:
    """A time that a program stored, as text or as an epoch number. With no zone it is UTC."""
    try:
        if isinstance(value, str):
            is_named = re.fullmatch(_NAMED_MONTH, value.strip())
            moment = _spelled(value, datetime.now(UTC)) if is_named else _parse_date(value)
            return format_time(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
        if isinstance(value, int | float) and not isinstance(value, bool):
            return from_epoch(value / 1000 if value > _MILLISECONDS_FROM else value)
    except (ValueError, OverflowError):
        pass
    return None


def parse_since(text: str, now: datetime | None = None, option: str = "--since") -> str:
    """The time that a `--since` value stands for. With no zone it is the caller's local time."""
    try:
        return _since(" ".join(text.split()), now or datetime.now(UTC))
    except (ValueError, OverflowError) as error:
        raise BadInput(
            f"cannot use {text!r} for {option}: {error}",
            hint="use 90m, 24h, 30d, '1 month', 'last monday', 'Dec 3' or 2026-12-01T09:30:00Z",
            code="bad_date",
        ) from None


def parse_until(text: str, now: datetime | None = None) -> str:
    """The last moment that an `--until` value takes in: a day or a month counts to its end."""
    now = (now or datetime.now(UTC)).replace(microsecond=0)
    start, word = parse_since(text, now, "--until"), " ".join(text.lower().split())
    # What moves with the clock is a duration.
    if re.search(_CLOCK, word) or start != parse_since(text, now + _TICK):
        return start
    first = datetime.fromisoformat(start).astimezone().replace(tzinfo=None)
    try:
        if re.fullmatch(_MONTH, word):
            following = (first + timedelta(days=32)).replace(day=1)
        else:
            following = first + timedelta(days=7 if re.fullmatch(r"\d{4}-?w\d\d", word) else 1)
        return format_time(following - _TICK)
    except (ValueError, OverflowError):
        # The calendar's last day.
        return start


def _since(text: str, now: datetime) -> str:
    """The usual spellings come first, as loading the library takes longer than most queries."""
    word = text.lower()
    if word in ("today", "yesterday"):
        day = now.astimezone().date() - timedelta(days=word == "yesterday")
        return format_time(datetime.combine(day, datetime.min.time()))
    if (ago := re.fullmatch(_AGO, word)) and not re.search(_DOUBTFUL[0][0], text):
        return from_epoch(now.timestamp() - float(ago[1]) * _SECONDS[ago[2][0]])
    try:
        return format_time(_parse_date(word))
    except ValueError as error:
        if date := re.match(_YEAR_FIRST, word):
            if "isoformat" not in str(error):
                raise
            # The library would swap the day with a month that is out of range.
            datetime(int(date[1]), int(date[2]), int(date[3]), tzinfo=UTC)
    for pattern, cause in _DOUBTFUL:
        if re.search(pattern, text):
            raise ValueError(cause)
    time = format_time(_spelled(word, now))
    # A date with its year is taken at its word.
    if time > format_time(now) and not re.fullmatch(_NAMED_MONTH, word):
        raise ValueError("it is in the future")
    return time


def _spelled(text: str, now: datetime) -> datetime:
    """An English spelling. One that leaves out the year, or the week, means the latest."""
    if len(text) > _LONGEST_SPELLING or not text.isascii():
        raise ValueError(_NO_TIME)
    from dateparser import parse

    # Told of no zone but UTC, the library works on the wall clock, and leaves zones to us.
    clock = now.astimezone().replace(tzinfo=None)
    settings = {"RELATIVE_BASE": clock, "TIMEZONE": "UTC", "PREFER_DATES_FROM": "past"}
    relative = {**settings, "PARSERS": ["relative-time"]}
    absolute = {**settings, "PARSERS": ["absolute-time"], "PREFER_DAY_OF_MONTH": "first"}
    moment: datetime | None = parse(text, languages=["en"], settings=relative)
    if moment and not (moment.tzinfo or re.search(_CLOCK, text)):
        return now - (clock - moment)
    if moment := moment or parse(text, languages=["en"], settings=absolute):
        return moment
    raise ValueError(_NO_TIME)


def _parse_date(text: str) -> datetime:
    text = re.sub(r" ?(UTC|GMT)$", "Z", text.strip().upper())
    if date := re.match(_YEAR_FIRST, text):
        clock = re.sub(r"^[ T]+(\d:)", r"T0\1", text[date.end() :])
        # Any character may part a date from its time, so `-05:00` would be read as five o'clock.
        if not clock.startswith(("+", "-")):
            return datetime.fromisoformat(f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}{clock}")
        raise ValueError("an offset needs a time before it")
    return datetime.fromisoformat(text)

"""The kinds of value that the ledger holds."""

import re
from collections.abc import Callable, Sized
from functools import cache
from typing import Annotated, Any

from agentctl.store.ledger import NAME_IN_WORDS, NAME_PATTERN
from agentctl.store.ledger.checking import Before

_SCHEDULE_WORDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CRON_RANGE = r"(\*(/\d+)?|(\d+|[a-z]{3})(-(\d+|[a-z]{3})(/\d+)?)?)"
_compiled = cache(re.compile)


def between(least: int, most: int) -> Callable[[int], int]:
    def check(number: int) -> int:
        if number < least:
            raise ValueError(f"it must be greater than or equal to {least}")
        if number > most:
            raise ValueError(f"it must be less than or equal to {most}")
        return number

    return check


def at_most(most: int, what: str) -> Callable[[Any], Any]:
    def check(value: Sized) -> Sized:
        if len(value) > most:
            raise ValueError(f"it must have at most {most:,} {what}, not {len(value):,}")
        return value

    return check


def _matching(pattern: str, wanted: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not _compiled(pattern).fullmatch(text):
            raise ValueError(f"{text[:80]!r} is not {wanted}")
        return text

    return check


def _listed(value: object) -> object:
    """On the command line a list is `a, b` or `[a, b]`."""
    if not isinstance(value, str):
        return value
    return [each.strip(" '\"") for each in value.strip("[] ").split(",") if each.strip()]


def shell_words(text: str) -> str:
    import shlex

    shlex.split(text)
    return text


def _unquoted(text: str) -> str:
    """To YAML they are part of the value, so a model or a label would silently be another."""
    if text.startswith(("“", "”", "„", "‘", "’")) and text[1:].endswith(("“", "”", "‘", "’")):
        raise ValueError(f"{text[:80]} is in curly quotes; use straight ones, or none")
    return text


def _schedule(text: str) -> str:
    text = " ".join(_SCHEDULE_WORDS.get(text.lower(), text).lower().split())
    # The usual kind spares a query the import.
    if re.fullmatch(r"[1-5]?[0-9] (1?[0-9]|2[0-3]|\*) \* \* [0-6*]", text):
        return text
    from datetime import UTC, datetime

    from cronsim import CronSim, CronSimError

    # cronsim also takes seconds, L, W and #, for which cron would refuse the whole crontab.
    fields = text.split()
    if len(fields) != 5 or not all(re.fullmatch(_CRON_RANGE, r) for r in re.split("[ ,]", text)):
        raise ValueError(f"{text[:80]!r} is not the five fields of a cron line, as in '0 3 * * *'")
    try:
        CronSim(text, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"{text!r} has a {str(error).lower()}") from error
    return text


Listed = Before(_listed)
Joined = Before(lambda value: "\n".join(map(str, value)) if isinstance(value, list) else value)
Name = Annotated[str, _matching(NAME_PATTERN, NAME_IN_WORDS)]
Login = Annotated[str, _matching(r"\w[\w.@-]{0,63}\$?", "a user's name")]
# These go into argv, where a leading dash would make an option.
Word = Annotated[str, _unquoted, _matching(r"[^\s\x00-\x1f-][^\s\x00-\x1f]{0,255}", "one word")]
Line = Annotated[str, _unquoted, _matching(r"[^\x00-\x1f\x7f]{1,4096}", "one line of text")]
Speaker = Annotated[Line, _matching(r"[^\s:]+:.*\S", "AUTHENTICATOR:ID, such as `http-basic:ada`")]
Prose = Annotated[str, at_most(100_000, "characters"), _matching(r"[^\x00]+", "text")]
Place = Annotated[Line, _matching(r"(/|~/).*|~", "a path that starts with `/` or `~/`")]
GITHUB_SEARCH = r"github:(\*|[A-Za-z0-9][A-Za-z0-9_-]{0,38}(/[A-Za-z0-9_.-]{1,100})?)"
Registry = Annotated[
    Line,
    _matching(
        rf"(/|~/|\w+://|[\w.-]+@[\w.-]+:).*|{GITHUB_SEARCH}",
        "a git URL, a path from `/` or `~/`, `github:*`, `github:OWNER` or `github:OWNER/REPO`",
    ),
]
Command = Annotated[Line, shell_words]
Schedule = Annotated[str, _schedule]
ScheduleOrOff = Annotated[str, lambda text: "off" if text.lower() == "off" else _schedule(text)]
Count = Annotated[int, between(0, 10**12)]
Positive = Annotated[int, between(1, 10**6)]

import time
from datetime import UTC, datetime

import pytest

from agentctl.core.errors import BadInput
from agentctl.core.times import from_epoch, parse_since, recorded_time, to_epoch

# POSIX rules, which need no time zone database.
NEW_YORK = "EST5EDT,M3.2.0,M11.1.0"
KOLKATA = "IST-5:30"
AUCKLAND = "NZST-12NZDT,M9.5.0,M4.1.0/3"
NOW = datetime(2026, 12, 25, 15, tzinfo=UTC)


@pytest.fixture(autouse=True)
def zone():
    with pytest.MonkeyPatch.context() as patch:

        def move_to(name):
            patch.setenv("TZ", name)
            time.tzset()

        move_to("UTC")
        yield move_to
    time.tzset()


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["45s", "45 sec", "45 seconds"], "2026-12-25T14:59:15"),
        (["90m", "90 min", "90 minutes ago", "1.5h"], "2026-12-25T13:30:00"),
        (["24h", "24H", " 24  hours ", "24hrs", "1d", "1 day ago"], "2026-12-24T15:00:00"),
        (["2w", "2 weeks", "14d"], "2026-12-11T15:00:00"),
        (["today", "Today"], "2026-12-25T00:00:00"),
        (["yesterday", "YESTERDAY"], "2026-12-24T00:00:00"),
        (["2026-12-01", "2026/12/1", "2026.12.01", "20261201"], "2026-12-01T00:00:00"),
        (["1 Dec 2026", "December 1, 2026", "01-dec-2026"], "2026-12-01T00:00:00"),
        (
            ["2026-12-01T09:30:00Z", "2026-12-01t09:30z", "2026-12-01 09:30 UTC"],
            "2026-12-01T09:30:00",
        ),
        (
            ["2026-12-01T10:30+01:00", "2026-12-01 10:30:00 +0100", "2026-12-01 9:30"],
            "2026-12-01T09:30:00",
        ),
        (["1 month", "1mo", "a month ago", "Last Month"], "2026-11-25T15:00:00"),
        (["two weeks ago", "1 week 7 days"], "2026-12-11T15:00:00"),
        (["last monday", "Monday", "21/12/2026", "12/21/2026"], "2026-12-21T00:00:00"),
        (["Dec 3", "3 December 2026", "december 3rd"], "2026-12-03T00:00:00"),
        (["Dec 30"], "2025-12-30T00:00:00"),
        (["November", "Nov 2026", "2026-11"], "2026-11-01T00:00:00"),
        (["9am", "09:00", "today 9:00", "2026-12-25 9am"], "2026-12-25T09:00:00"),
        (["2030-01-02", "2 Jan 2030"], "2030-01-02T00:00:00"),
        (["999999999w"], "1970-01-01T00:00:00"),
    ],
)
def test_each_spelling_of_since_gives_the_same_time(spellings, expected):
    assert {text: parse_since(text, NOW) for text in spellings} == dict.fromkeys(
        spellings, expected + ".000Z"
    )


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (NEW_YORK, "2026-12-01", "2026-12-01T05:00"),
        (NEW_YORK, "2026-07-01", "2026-07-01T04:00"),
        (NEW_YORK, "yesterday", "2026-12-24T05:00"),
        (KOLKATA, "2026-12-01 09:30", "2026-12-01T04:00"),
        (KOLKATA, "2026-12-01T09:30Z", "2026-12-01T09:30"),
        (KOLKATA, "24h", "2026-12-24T15:00"),
        (NEW_YORK, "July 1", "2026-07-01T04:00"),
        (KOLKATA, "yesterday 14:00", "2026-12-24T08:30"),
        (KOLKATA, "1h30m", "2026-12-25T13:30"),
        (KOLKATA, "Thu, 03 Dec 2026 10:00:00 +0100", "2026-12-03T09:00"),
        (AUCKLAND, "last friday", "2026-12-24T11:00"),
        (AUCKLAND, "today", "2026-12-25T11:00"),
    ],
)
def test_since_with_no_zone_is_the_callers_time(zone, name, text, expected):
    zone(name)
    assert parse_since(text, NOW) == expected + ":00.000Z"


@pytest.mark.parametrize(
    ("now", "text", "expected"),
    [
        ("2026-03-09T12:00Z", "yesterday", "2026-03-08T05:00"),
        ("2026-03-09T12:00Z", "today", "2026-03-09T04:00"),
        ("2026-03-08T12:00Z", "24h", "2026-03-07T12:00"),
        ("2026-11-02T12:00Z", "yesterday", "2026-11-01T04:00"),
        ("2026-11-02T12:00Z", "2026-11-01 01:30", "2026-11-01T05:30"),
    ],
)
def test_days_start_at_local_midnight_when_the_clocks_change(zone, now, text, expected):
    zone(NEW_YORK)
    assert parse_since(text, datetime.fromisoformat(now)) == expected + ":00.000Z"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a duration"),
        ("soon", "not a duration"),
        ("24", "not a duration"),
        ("-5d", "not a duration"),
        ("a", "not a duration"),
        ("feb 30", "not a duration"),
        ("1 day " * 50, "not a duration"),
        ("tomorrow", "in the future"),
        ("in 2 days", "in the future"),
        ("this week", "no one day"),
        ("1y 3M", "minutes or months"),
        ("3/4", "either order"),
        ("3 4 2026", "either order"),
        ("Fri 03/04/2026", "either order"),
        ("13.04.26", "either order"),
        ("2026-13-01 9am", "month must be"),
        ("3 Dec 2026 10:00 IST", "several time zones"),
        ("3M", "minutes or months"),
        ("3M ago", "minutes or months"),
        ("01/02/2026", "either order"),
        ("2026-13-01", "month must be"),
        ("2026-02-30", "day "),
        ("2026-12-01T25:00", "hour must be"),
        ("2026-12-01-05:00", "offset needs a time"),
    ],
)
def test_a_bad_since_names_its_cause(text, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        parse_since(text, NOW)
    assert (refusal.value.code, refusal.value.exit_status) == ("bad_date", 2)


@pytest.mark.parametrize(
    "value",
    [
        "2026-12-25T03:10:00Z",
        "2026-12-25T03:10:00.000000123Z",
        "2026-12-25T04:10:00+01:00",
        "2026-12-25 03:10:00",
        " 2026/12/25 03:10 UTC ",
        1798168200,
        1798168200.0,
        1798168200000,
    ],
)
def test_a_recorded_time_with_no_zone_is_utc(zone, value):
    zone(KOLKATA)
    assert recorded_time(value) == "2026-12-25T03:10:00.000Z"


@pytest.mark.parametrize("value", [None, True, "", "soon", "01/02/2026", [], float("nan"), 10**400])
def test_what_is_not_a_time_is_none(value):
    assert recorded_time(value) is None


def test_text_order_is_time_order_even_beyond_the_calendar():
    times = [from_epoch(seconds) for seconds in (-1e18, 1, 1.5, 1798168200, 1e18)]
    assert times == sorted(set(times))
    assert to_epoch(times[2]) == 1.5


def test_a_recorded_date_may_name_its_month(zone):
    zone(KOLKATA)
    assert recorded_time("December 1, 2026") == "2026-12-01T00:00:00.000Z"

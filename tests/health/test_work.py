"""What `status`, `doctor` and the report tell of jobs, stuck sessions and providers."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec
import pytest
import time_machine

from agentctl.health import jobs, tails
from agentctl.health.alerts import alerts_of
from agentctl.report.page import page_of
from agentctl.runtimes.providers import refusal_in
from agentctl.runtimes.shell import writes_files
from agentctl.store.job_runs import living, run_log
from agentctl.store.journal.lanes import SessionLane, lane_log
from agentctl.store.journal.withdrawals import Withdrawal, withdrawal_log
from agentctl.verbs.answer import Answer
from agentctl.verbs.health_rows import StatusRow
from agentctl.verbs.report_rows import ReportRow
from tests.support.jobs import NO_CREDIT, be_refused, get_stuck, ran, schedule, step
from tests.support.transcripts import ago, reply, user, write_claude

KEY = "ghp_" + "a1B2" * 9
EACH_MINUTE = "* * * * *"


def faults(box):
    [row] = box.items("status")
    assert (row["health"] == "broken") == bool(row["work_faults"])
    return row["work_faults"]


def codes(box):
    return [it["code"] for it in faults(box)]


def test_a_job_fails_until_a_run_succeeds_and_a_skip_changes_nothing(box):
    schedule(box.home, triage=EACH_MINUTE)
    ran(box.home, "triage", 5)
    ran(box.home, "triage", 4, "skipped")
    assert codes(box) == []
    ran(box.home, "triage", 3, "timeout", "too slow")
    ran(box.home, "triage", 2, "failed", f"job 'triage' failed: claude exited: {NO_CREDIT}")
    ran(box.home, "triage", 1, "skipped")
    [fault] = faults(box)
    assert (fault["code"], fault["job"], fault["cause"]) == ("job_failing", "triage", "credit")
    assert "failed 2 times" in fault["message"] and fault["message"].endswith(NO_CREDIT)
    assert "add credit" in fault["fix"] and "`agentctl cron run triage`" in fault["fix"]
    ran(box.home, "triage", 0)
    assert codes(box) == []


def test_a_job_that_was_taken_out_is_no_fault(box):
    schedule(box.home, days=0, other=EACH_MINUTE)
    ran(box.home, "triage", 1, "failed", "why")
    assert codes(box) == []


def test_a_job_is_overdue_only_for_a_time_since_it_was_applied(box):
    schedule(box.home, days=0, triage=EACH_MINUTE)
    assert codes(box) == []
    schedule(box.home, triage=EACH_MINUTE)
    assert "has never started" in faults(box)[0]["message"]
    ran(box.home, "triage", 10)
    assert codes(box) == ["job_overdue"]
    ran(box.home, "triage", 4, "skipped")
    assert codes(box) == []


def test_a_time_that_was_skipped_during_a_long_run_is_not_missed(box):
    schedule(box.home, triage=EACH_MINUTE)
    ran(box.home, "triage", 4, "skipped")
    ran(box.home, "triage", 30, ended=1)
    assert codes(box) == []


def test_a_run_that_outlives_its_limit_makes_the_skipped_ones_overdue(box):
    schedule(box.home, triage=EACH_MINUTE)
    ran(box.home, "triage", 110, "running")
    ran(box.home, "triage", -20, "skipped")
    ran(box.home, "triage", 1, "skipped")
    with living(run_log(box.home, "triage")):
        assert codes(box) == []
        with time_machine.travel(time.time() + 20 * 60):
            [fault] = faults(box)
    assert fault["code"] == "job_overdue" and "has not ended" in fault["message"]


@pytest.mark.parametrize(("minutes", "found"), [(30, []), (180, ["job_overdue"])])
def test_a_run_that_a_dead_scheduler_left_as_running_does_not_hide_it(box, minutes, found):
    job = {"id": "a1", "name": "digest", "next_run_at": ago(minutes=20)}
    path = box.write(".hermes/cron/jobs.json", json.dumps({"jobs": [job]}))
    box.write(".hermes/config.yaml", "")
    with closing(sqlite3.connect(path.with_name("executions.db"))) as database, database:
        database.execute(
            "CREATE TABLE executions (id, job_id, status, claimed_at, finished_at, error)"
        )
        database.execute(
            "INSERT INTO executions VALUES ('r', 'a1', 'running', ?, NULL, NULL)",
            [ago(minutes=minutes)],
        )
    assert codes(box) == found


@pytest.mark.parametrize(
    ("zone", "when", "started", "at"),
    [
        # 01:30 comes twice, and cron runs the first.
        ("America/New_York", "30 1 * * *", "2026-11-01T05:30", "2026-11-01T06:40"),
        # 02:30 never comes, and cron runs it at 03:00.
        ("America/New_York", "30 2 * * *", "2026-03-08T07:00", "2026-03-08T07:40"),
        ("Pacific/Auckland", "0 0 1 1 *", "2026-12-31T11:00", "2027-01-01T00:10"),
    ],
)
def test_a_change_of_the_clock_or_the_year_makes_no_job_overdue(
    box, monkeypatch, zone, when, started, at
):
    monkeypatch.setattr(jobs, "_crons_zone", lambda: ZoneInfo(zone))
    started, at = (datetime.fromisoformat(f"{it}Z").timestamp() for it in (started, at))
    with time_machine.travel(at):
        schedule(box.home, days=3, triage=when)
        assert codes(box) == ["job_overdue"]
        ran(box.home, "triage", (at - started) / 60)
        assert codes(box) == []


def test_a_daily_job_is_judged_by_the_machines_zone_and_not_the_shells(box):
    due = datetime.fromtimestamp(time.time() - 3600, jobs._crons_zone())
    schedule(box.home, days=3, triage=f"{due.minute} {due.hour} * * *")
    ran(box.home, "triage", 24 * 60 + 59)
    assert codes(box) == ["job_overdue"]
    ran(box.home, "triage", 59)
    # Half an hour to the west, that time of day came after the run.
    shifted = -(due.utcoffset().total_seconds() - 1800) / 60
    west = f"XXX{'-' if shifted < 0 else '+'}{int(abs(shifted) // 60)}:{int(abs(shifted) % 60):02}"
    assert box.run("status", env={"TZ": west}).items[0]["work_faults"] == []


def test_a_run_under_the_last_release_is_not_taken_for_a_missed_one(box):
    schedule(box.home, triage=EACH_MINUTE, other=EACH_MINUTE)
    lane_log(box.home).append(
        SessionLane(runtime="claude", session_id="s", lane="cron", job="triage")
    )
    assert [it["job"] for it in faults(box)] == ["other"]


FAIL = "make deploy"
HERMES_WARNS = (
    "Exit code 1\nrefused after 9 ms\n\n[Tool loop warning: repeated_exact_failure_warning]"
)
EDIT = step({"file_path": "/srv/app/a.py"}, "Edited.", fails=False, tool="Edit")


def said(text):
    return user(text, timestamp=ago(minutes=3))


def fine(count):
    return [it for n in range(count) for it in step(f"ls {n}", "a", fails=False)]


def failing(count, **fields):
    outputs = (f"Exit code 1\nrefused after {n} ms" for n in range(count))
    return [it for output in outputs for it in step(FAIL, output, **fields)]


@pytest.mark.parametrize(
    ("records", "is_stuck"),
    [
        (lambda: failing(5), True),
        (lambda: failing(4), False),
        (lambda: failing(1) + [it for _ in range(4) for it in step(FAIL, HERMES_WARNS)], True),
        (lambda: [it for _ in range(5) for it in failing(1) + fine(1)], True),
        (lambda: failing(5) + fine(4), True),
        (lambda: failing(5) + fine(5), False),
        (lambda: failing(5) + step(FAIL, "Deployed.", fails=False), False),
        (lambda: failing(3) + EDIT + failing(3), False),
        (lambda: failing(3) + step("sed -i s,a,b, a.py", "", fails=False) + failing(3), False),
        (lambda: failing(3) + step({"prompt": "Mend it."}, "", False, "Agent") + failing(3), False),
        (lambda: [it for n in range(5) for it in (said(f"Changed {n}, go"), *failing(1))], False),
        (lambda: [it for _ in range(6) for it in (said("Go on."), *failing(1))], True),
        (lambda: [*failing(5), user("Leave it.", timestamp=ago(minutes=1))], False),
        (lambda: failing(5, timestamp=ago(minutes=61)), False),
        (lambda: [it for word in "abcde" for it in step(f"grep {word} .", "Exit code 1")], False),
        (lambda: [it for word in "abcde" for it in step(FAIL, f"{'ran ' * 200}{word}")], False),
    ],
)
def test_a_session_is_stuck_while_one_call_keeps_failing_in_one_way(box, records, is_stuck):
    write_claude(box, *records())
    assert codes(box) == ["session_stuck"] * is_stuck


def test_edits_from_a_shell_are_told_from_looks():
    edits = [
        "cat > a.py <<'E'\nit's\nE",
        "echo a >>b",
        "cd a && perl -pi -e s/a/b/ c",
        "git stash",
        "python3 - <<E\nE",
        "ruff check --fix",
        "echo a | tee b",
        "sed -E -i.bak s/a/b/ c",
    ]
    looks = [
        "ls 2>&1",
        "ls 2>/dev/null",
        "ls > /dev/null",
        "sed -n 1,9p a-i.py",
        "grep -i a b",
        "git diff",
        "sleep 30",
        "echo a >&2",
    ]
    assert list(filter(writes_files, edits + looks)) == edits


def test_a_fault_shows_no_secret_and_no_words_of_a_withdrawn_session(box):
    get_stuck(box, f"curl -H 'X: {KEY}' pear")
    be_refused(box, f"Invalid API key {KEY} pear")
    said = str(faults(box))
    assert said.count("pear") == 2 and KEY not in said
    for session in ("stuck", "refused"):
        withdrawal_log(box.home).append(Withdrawal(session_id=session))
    assert len(faults(box)) == 2 and "pear" not in str(faults(box))


def test_a_refusal_lasts_until_the_next_answer_in_any_session(box):
    write_claude(box, reply("Done.", timestamp=ago(minutes=9)))
    be_refused(box, minutes=5)
    be_refused(box, "Prompt is too long", minutes=4, session="long")
    [fault] = faults(box)
    assert (fault["cause"], fault["session_id"]) == ("credit", "refused")
    write_claude(box, reply(f"It said: {NO_CREDIT}", timestamp=ago(minutes=3)))
    assert codes(box) == []


@pytest.mark.parametrize(("error", "hours"), [(NO_CREDIT, 24), ("API Error: 429", 1)])
def test_a_refusal_that_nothing_follows_is_forgotten(box, error, hours):
    be_refused(box, error, minutes=0)
    for share, found in ((0.9, ["provider_refusing"]), (1.1, [])):
        with time_machine.travel(time.time() + hours * 3600 * share):
            assert codes(box) == found


@pytest.mark.parametrize(
    ("cause", "error"),
    [
        ("credit", "Quota exceeded. Check your plan and billing details."),
        ("credit", "You're out of usage credits. /model to switch models."),
        ("credit", "You've hit your monthly spend limit."),
        ("login", "Invalid API key · Fix external API key"),
        ("login", "unexpected status 401 Unauthorized: no, url: http://127.0.0.1:35907/v1"),
        ("login", "invalid x-api-key"),
        ("login", "Your access token could not be refreshed. Please log out and sign in again."),
        ("rate_limit", "API Error: Request rejected (429) · Slow down"),
        ("rate_limit", "exceeded retry limit, last status: 429 Too Many Requests"),
        ("rate_limit", "You've hit your session limit"),
        ("model", "There's an issue with the selected model (x). It may not exist"),
        ("model", '404 {"type":"error","error":{"type":"not_found_error","message":"model: x"}}'),
        ("model", "unexpected status 404 Not Found: model: nope, url: http://127.0.0.1:1/v1"),
        ("model", "The 'x' model is not supported when using Codex with a ChatGPT account."),
        ("login", "Please run /login"),
        ("rate_limit", "Rate limit reached. See https://example.com/account/billing"),
        (None, "its workspace /srv/billing/authentication is not a folder"),
        (None, "cannot write a.jsonl: Disk quota exceeded"),
        (None, "prompt is too long: 401 tokens > 400 maximum"),
        (None, "Session too large to compact - context exceeds model limit"),
        (None, "Request was aborted."),
        (None, "cannot reach http://127.0.0.1:429/v1"),
    ],
)
def test_what_the_runtimes_print_is_told_apart(cause, error):
    assert refusal_in(error) == cause


def test_sessions_that_were_not_checked_are_owned_up_to(box, monkeypatch):
    monkeypatch.setattr(tails, "MAX_SESSIONS", 2)
    for name in "abc":
        write_claude(box, user("Go"), session=name)
    assert [it["code"] for it in box.ask("status")["warnings"]] == ["many_sessions"]


def test_doctor_and_the_page_tell_of_each_in_words_that_the_last_release_knows(box, past):
    schedule(box.home, triage=EACH_MINUTE)
    ran(box.home, "triage", 10, "failed", "<b>why</b>")
    get_stuck(box)
    be_refused(box)
    checks = {it["code"]: (it["check"], it["result"]) for it in box.items("doctor") if "code" in it}
    assert checks == {
        "provider_refusing": ("model", "fail"),
        "job_failing": ("scheduler", "fail"),
        "job_overdue": ("scheduler", "fail"),
        "session_stuck": ("runtime", "fail"),
    }
    assert box.items("status")[0]["faults"] == []
    page = page_of(msgspec.convert(box.ask("report"), Answer[ReportRow]))
    assert "Its provider refuses it" in page and "make deploy" in page and "<b>why" not in page
    text = box.run("status", "-o", "table").stdout
    assert "BROKEN" in text and "1 job: 1 failing, 1 overdue." in text


def test_an_older_hosts_silence_about_the_work_is_not_taken_for_health(box, past):
    [report] = (document := box.ask("report"))["items"]
    del report["status"]["work_faults"]
    [alert] = alerts_of([msgspec.convert(report["status"], StatusRow)], [])
    assert alert.code == "unchecked"
    document["items"].append(report | {"agent": "other"})
    assert "No agent is broken" not in page_of(msgspec.convert(document, Answer[ReportRow]))

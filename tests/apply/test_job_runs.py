"""The journal of runs, and `jobs`, with shell scripts for the ways that a run can end."""

import os
import signal
import subprocess
import time

from agentctl.core.problems import Problems
from agentctl.core.times import from_epoch
from agentctl.store import job_runs
from agentctl.store.journal.lanes import SessionLane, journaled_jobs, lane_log
from tests.apply.test_job import with_script
from tests.support.jobs import ran
from tests.support.sandbox import COMMAND
from tests.support.system import wait_for
from tests.support.transcripts import user, write_claude

KEY = "ghp_" + "a1B2" * 9


def ends(box, **options):
    return [(it["status"], it["exit"]) for it in box.items("jobs", **options)][::-1]


def test_each_way_to_end_is_journaled_and_a_mistyped_name_is_not(box):
    with_script(box, ". ~/body", workspace=str(box.workspace))
    for body in ("true", f"echo 'bad {KEY}'; exit 7", "kill -9 $$"):
        box.write("body", body)
        box.run("cron", "run", "triage")
    box.run("cron", "run", "triag")
    (box.home / "runtime").unlink()
    box.run("cron", "run", "own")

    assert ends(box) == [("ok", 0), ("failed", 7), ("killed", 137), ("failed", 1)]
    unstarted, killed, failed = box.run("jobs", "--failed").items
    assert (unstarted["job"], unstarted["session_id"]) == ("own", None)
    assert "cannot find the program" in unstarted["error"] and "signal 9" in killed["error"]
    assert "bad [redacted" in failed["error"] and failed["seconds"] > 0
    assert KEY not in job_runs.run_log(box.home, "triage").path.read_text()
    assert journaled_jobs(box.home, Problems("self"))["claude", failed["session_id"]] == "triage"
    assert ends(box, job="own") == ends(box, limit=1) == [("failed", 1)]
    assert ends(box, since=killed["started"], job="triage") == [("killed", 137)]
    assert "status 7: bad" in box.run("jobs", "-o", "table", env={"COLUMNS": "200"}).stdout


def test_a_run_is_running_then_skips_the_next_and_is_killed_if_agentctl_is(box):
    with_script(box, "echo $$ >pid; exec sleep 60")
    with subprocess.Popen([COMMAND, "cron", "run", "triage"], env=box.env) as first:
        try:
            path = box.home / "pid"
            runtime = int(wait_for(lambda: path.exists() and path.read_text(), "the runtime"))
            box.run("cron", "run", "triage")
            assert ends(box) == [("running", None), ("skipped", 1)]
        finally:
            first.kill()
    os.kill(runtime, signal.SIGKILL)
    assert ends(box) == [("killed", None), ("skipped", 1)]
    assert [it["code"] for it in box.items("status")[0]["work_faults"]] == ["job_failing"]


def test_a_reply_is_not_lost_when_the_end_of_its_run_cannot_be_journaled(box):
    path = job_runs.run_log(box.home, "triage").path
    with_script(box, f"ln -sf /dev/null/none {path}; echo quince")
    done = box.run("cron", "run", "triage")
    assert (done.returncode, done.json()["output"]) == (0, "quince")
    assert f"cannot write {path}" in done.stderr


def test_erasing_a_session_takes_its_words_out_of_its_runs_error(box):
    with_script(box, "echo quince; exit 1")
    box.run("cron", "run", "triage")
    [session] = [it["session_id"] for it in box.items("jobs")]
    write_claude(box, user("Go"), session=session)
    box.run("curate", "withdraw", "self", "--session", session).check_returncode()
    assert "quince" not in str(box.items("jobs") + box.items("status"))
    box.run("curate", "withdraw", "self", "--session", session, "--erase").check_returncode()
    assert "quince" not in job_runs.run_log(box.home, "triage").path.read_text()


def test_a_long_history_is_thinned_and_still_counted_and_gone_sessions_are_forgotten(box):
    with_script(box, "true")
    log, total = job_runs.run_log(box.home, "triage"), 2000
    for n in range(total, 0, -1):
        ran(box.home, "triage", 10 * n, "failed", "x" * 1000)
    ran(box.home, "own", 10 * total)
    old = from_epoch(time.time() - 40 * 86400)
    lane_log(box.home).append(
        *(
            SessionLane(at=at, runtime="claude", session_id=id, lane="cron", job="triage")
            for id, at in (("gone", old), ("kept", old), ("lately", from_epoch(time.time())))
        )
    )
    write_claude(box, user("Go"), session="kept")

    session = box.run("cron", "run", "triage").json()["session_id"]

    assert log.path.stat().st_size < job_runs.MAX_BYTES * 3 // 4
    answer = box.ask("jobs", limit=0, failed=True)
    assert sum(it["count"] for it in answer["items"]) == total > len(answer["items"])
    assert [it["code"] for it in answer["warnings"]] == ["outside_retention"]
    assert ends(box, job="own") == [("ok", None)]
    known = {id for _, id in journaled_jobs(box.home, Problems("self"))}
    assert known == {"kept", "lately", session}


def test_years_of_days_stay_within_the_limit(box, monkeypatch):
    monkeypatch.setattr(job_runs, "MAX_BYTES", 20_000)
    for day in range(1000, 0, -1):
        ran(box.home, "triage", day * 1440)
    log = job_runs.run_log(box.home, "triage")
    assert job_runs.thin(log) and not job_runs.thin(log)
    assert box.items("jobs", since="2d")

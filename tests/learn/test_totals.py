"""The night journals what was used, and `usage` then outlives the transcripts."""

import itertools
import json
import os
import random
import shutil
import tracemalloc
from contextlib import closing

import pytest

from agentctl.core.times import to_epoch
from agentctl.core.versions import NewerSchema
from agentctl.learn import dream, totals
from agentctl.store.heartbeats import totals_heartbeat
from agentctl.store.journal.lanes import SessionLane, lane_log
from agentctl.store.journal.usage import Quarter, Used, usage_log
from tests.support.learning import learner_of
from tests.support.repos import Repo
from tests.support.stores import HERMES_DB, add_hermes, load, said
from tests.support.tokens import (
    add_total,
    by,
    count,
    counts,
    opened,
    pi_reply,
    thread_id,
    turn,
    write_copilot,
    write_thread,
)
from tests.support.transcripts import (
    FORK,
    PROJECT,
    SESSION,
    line,
    used,
    user,
    write_claude,
    write_pi,
)

JANUARY, FEBRUARY = "2026-01-31T23:50:00.000Z", "2026-02-01T00:10:00.000Z"
STATE = ".local/state/agentctl"


@pytest.fixture(autouse=True)
def in_utc(box):
    box.env["TZ"] = "UTC"


def night(box, **variables):
    """Only this phase. Gives its warnings."""
    list(totals.keep_totals(learner := learner_of(box, **variables)))
    return [it.message for it in learner.problems.warnings]


def journal(box):
    return {it.name: it.read_text() for it in (box.home / STATE).glob("journal/usage-*")}


def output(box, **options):
    return counts(box, **options)[1]


def test_a_first_night_keeps_all_history_and_every_answer_outlives_it(box):
    write_claude(
        box,
        user("My password is swordfish.", timestamp=JANUARY),
        used("a", 300_000, 1, 2, 3, timestamp=JANUARY),
        used("b", 5, 20, model="house-7b", timestamp=FEBRUARY),
    )
    write_claude(box, used("c", 1, 300, cwd="/srv/other/lib", timestamp=FEBRUARY), session=FORK)
    write_pi(box, pi_reply(4000, cost=2))
    lanes = lane_log(box.home)
    lanes.append(SessionLane(runtime="claude", session_id=FORK, lane="cron", job="triage"))
    questions = [
        {"by": ["session", "model", "day", "project", "job"]},
        {"since": "2026-02-01"},
        {"until": "2026-01-31T23:59:59.999Z"},
        {"project": "/srv/other"},
        {"runtime": "pi"},
    ]
    before = [box.ask("usage", **it) for it in questions]

    assert dream.run(learner_of(box, DREAM_DAILY_CALLS="0")) and journal(box)
    during = [box.ask("usage", **it) for it in questions]
    for folder in (".claude", ".pi"):
        shutil.rmtree(box.home / folder)
    lanes.path.unlink()
    after = [box.ask("usage", **it) for it in questions]

    assert all(it["items"] for it in before)
    for answers in (during, after):
        assert [it["items"] for it in answers] == [it["items"] for it in before]
        assert [it["warnings"] for it in answers[1:]] == [[]] * 4
    assert "swordfish" not in str(journal(box)) and "pear" not in str(journal(box))


def test_a_second_night_and_a_dry_run_write_nothing(box):
    path = write_claude(box, used("a", output=1, timestamp=JANUARY))
    dream.run(learner_of(box, dry_run=True))
    assert journal(box) == {}
    night(box)
    file = usage_log(box.home, "2026-01").path
    os.utime(file, (5, 5))

    night(box)
    path.unlink()
    night(box)

    assert (file.stat().st_mtime, file.stat().st_mode & 0o777, output(box)) == (5, 0o600, 1)


def test_a_reply_that_was_still_coming_and_a_resumed_session_count_once(box):
    begun = used("a", output=1, timestamp=JANUARY)
    write_claude(box, begun)
    night(box)
    whole = used("a", output=20, timestamp=JANUARY)
    path = write_claude(box, begun, whole, used("b", output=300, timestamp=FEBRUARY))

    assert output(box) == 320
    night(box)
    path.unlink()
    assert by(box, "day") == {"2026-01-31": 20, "2026-02-01": 300}
    assert "".join(journal(box).values()).count("\n") == 1


@pytest.mark.parametrize("is_forked", [False, True])
def test_a_night_that_was_killed_between_two_months_counts_once(box, is_forked):
    first = used("a", output=1, timestamp=JANUARY)
    write_claude(box, first)
    night(box)
    older = (file := usage_log(box.home, "2026-01").path).read_bytes()
    path = write_claude(box, first, used("b", output=20, timestamp=FEBRUARY))
    if is_forked:
        write_claude(box, first, user("Later.", timestamp="2026-03-01T00:00:00.000Z"), session=FORK)
    night(box)
    file.write_bytes(older)
    path.unlink()

    assert output(box) == 21
    night(box)
    assert (output(box), file.exists()) == (21, False)


def test_a_fork_of_a_deleted_session_counts_only_its_own(box):
    copied = used("a", output=1)
    path = write_claude(box, copied)
    night(box)
    fork = write_claude(box, copied, used("b", output=20), session=FORK)
    path.unlink()

    assert by(box, "session") == {SESSION: 1, FORK: 20}
    night(box)
    fork.unlink()
    assert by(box, "session") == {SESSION: 1, FORK: 20}


def test_a_fork_into_another_project_costs_it_the_same_before_and_after_the_night(box):
    copied = pi_reply(1)
    header = {"type": "session", "id": FORK, "timestamp": "2099-01-01T00:00:00.000Z", "cwd": "/b"}
    write_pi(box, copied)
    box.write(
        f".pi/agent/sessions/--b--/2099-01-01T00-00-00-000Z_{FORK}.jsonl",
        b"".join(map(line, [header, copied, pi_reply(20)])),
    )

    def outputs():
        return [output(box, project=it) for it in ("/srv/app", "/b")]

    assert outputs() == [1, 20]
    night(box)
    assert outputs() == [1, 20]
    shutil.rmtree(box.home / ".pi")
    assert outputs() == [1, 20]


def test_memory_does_not_grow_with_the_quarters_that_are_journaled(box):
    def peak(months):
        for month in months:
            at = f"2025-{month:02}-01T00:00:00.000Z"
            quarters = (Quarter(int(to_epoch(at)), "house", "", (0, 1, 0, 0, 0), 1, True),) * 1000
            whose = {"runtime": "pi", "session_id": at, "cwd": None, "project": None, "job": None}
            entry = Used(at=at, quarters=quarters, marks=b"%8d" % month, **whose)
            usage_log(box.home, at[:7]).append(entry)
        tracemalloc.start()
        try:
            assert (night(box), output(box)) == ([], 1000 * months[-1])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # The first run's imports are not the journal's.
    night(box), output(box)

    assert 2 * peak(range(1, 3)) > peak(range(3, 13))


def test_an_old_codex_fork_of_a_deleted_thread_counts_only_its_own(box):
    parent, fork = thread_id(JANUARY), thread_id(FEBRUARY)
    copied = [turn(started=JANUARY), count(10, 1)]
    path = write_thread(box, parent, *copied, at=JANUARY)
    night(box)
    own = [turn(started=FEBRUARY), count(30, 3, 20, 2)]
    write_thread(box, fork, opened(parent), *copied, *own, at=FEBRUARY, parent=parent)
    path.unlink()

    assert by(box, "session") == {parent: 1, fork: 2}


@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_work_forks_nights_and_deletions_loses_or_repeats_a_reply(box, seed):
    draw, numbers = random.Random(seed), itertools.count()
    files, backups, journaled = {}, {}, set()

    def live():
        return {it["message"]["usage"]["output_tokens"] for each in files.values() for it in each}

    for _ in range(60):
        step = draw.choice(["work"] * 3 + ["night"] * 2 + ["fork", "delete", "cut", "restore"])
        name = draw.choice(["a", "b", "c", "a/subagents/agent-1"])
        path, records = box.home / f"{PROJECT}/{name}.jsonl", files.get(name, [])
        if step == "work":
            number = next(numbers)
            at = f"2026-{1 + number // 8:02}-0{1 + number % 8}T12:00:00.000Z"
            # A bit for each reply, so that the total shows which were counted.
            files[name] = [*records, used(f"m{number}", output=1 << number, timestamp=at)]
        elif step == "fork" and files and not records:
            files[name] = draw.choice(list(files.values()))
        elif step == "delete":
            backups[name], files[name] = records, []
        elif step == "cut":
            files[name] = records[:-1]
        elif step == "restore" and not records:
            files[name] = backups.get(name, [])
        elif step == "night":
            assert night(box) == []
            journaled |= live()
        path.unlink(missing_ok=True)
        if files.get(name):
            box.write(path, b"".join(map(line, files[name])))

        assert output(box) == sum(journaled | live())


def test_a_hermes_total_that_grows_or_loses_messages_counts_once(box):
    first, last = to_epoch(JANUARY), to_epoch(FEBRUARY)
    with closing(load(box.home / HERMES_DB, "hermes")) as database:
        database.executescript("DELETE FROM messages; DELETE FROM session_model_usage")
        add_hermes(database, "a", *(said("assistant", "Hi", timestamp=it) for it in (first, last)))
        add_total(database, "a", "small", 10, first_seen=first, last_seen=last)
        night(box)
        database.execute("DELETE FROM messages WHERE timestamp = ?", [first])
        database.execute("UPDATE session_model_usage SET output_tokens = 30")

        assert output(box) == 30
        night(box)
        database.execute("DELETE FROM messages")
        assert output(box) == 30


def test_an_older_copilot_that_ends_after_the_night_counts_once(box):
    reply = "assistant.message", {"model": "small", "outputTokens": 1}, JANUARY
    metrics = {"small": {"usage": {"inputTokens": 10, "outputTokens": 1}}}
    write_copilot(box, reply)
    assert night(box) == []
    write_copilot(box, reply, ("session.shutdown", {"modelMetrics": metrics}, FEBRUARY))

    assert counts(box) == (10, 1, 0, 0)


def test_a_span_that_cuts_a_journaled_quarter_leaves_it_out_and_says_so(box):
    path = write_claude(box, used("a", output=1, timestamp=JANUARY))
    night(box)
    assert output(box, since="2026-01-31T23:49:00Z") == 1
    path.unlink()

    for span in ({"since": JANUARY}, {"until": JANUARY}):
        assert output(box, **span) == 0
        assert [it["code"] for it in box.ask("usage", **span)["warnings"]] == ["rounded_time"]


def test_a_later_price_reaches_what_is_gone(box):
    path = write_claude(box, used("a", output=1_000_000, model="house-7b"))
    night(box)
    path.unlink()
    assert by(box, "model", "cost_usd") == {"house-7b": None}

    box.run("agents", "set", "self", "prices.house-7b", "{input: 1, output: 2}").check_returncode()

    assert by(box, "model", "cost_usd") == {"house-7b": 2}


def test_a_removed_worktree_still_counts_for_its_project(box):
    repo, tree = Repo(box.workspace), box.root / "tree"
    repo.git("commit", "--allow-empty", "-m", "Start")
    repo.git("worktree", "add", str(tree))
    path = write_claude(box, used("a", output=1, cwd=str(tree)))
    night(box)
    repo.git("worktree", "remove", str(tree))
    assert by(box, "project") == {str(box.workspace): 1}
    night(box)
    path.unlink()

    assert by(box, "project", project=str(box.workspace)) == {str(box.workspace): 1}


def test_an_excluded_project_keeps_its_tokens_and_loses_its_name(box):
    path = write_claude(box, used("a", output=1, cwd="/srv/merger"))
    night(box)
    path.unlink()
    path = write_claude(box, used("b", output=20, cwd="/srv/merger/docs"), session=FORK)
    box.run("agents", "set", "self", "exclude_projects", "[/srv/merger]").check_returncode()

    night(box)
    path.unlink()

    assert "merger" not in str(journal(box)) and by(box, "project") == {None: 21}


def test_erasing_a_session_leaves_what_it_cost(box):
    path = write_claude(box, user("Hello."), used("a", output=1))
    night(box)

    box.run("curate", "withdraw", "self", "--session", SESSION, "--erase").check_returncode()
    path.unlink()
    night(box)

    assert by(box, "session") == {SESSION: 1}


@pytest.mark.parametrize("stop", ["pause self", "agents set self daily_calls 0"])
def test_a_night_that_is_not_run_still_journals_and_only_once(box, stop):
    for command in ("agents set self runtime claude", stop, "apply self"):
        box.run(*command.split()).check_returncode()
    path = write_claude(box, first := used("a", output=1))

    box.run("dream", "run", "self", "--if-due").check_returncode()
    write_claude(box, first, used("b", output=20))
    # As the latest time that can be believed, so that no night falls between the two runs.
    os.utime(beat := totals_heartbeat(box.home), (beat.stat().st_mtime + 1800,) * 2)
    box.run("dream", "run", "self", "--if-due").check_returncode()
    path.unlink()

    assert output(box) == 1 and box.items("dream.log") == []


def test_a_transcript_that_cannot_be_read_keeps_its_totals(box):
    path = write_claude(box, used("a", output=1))
    night(box)
    path.unlink()
    path.symlink_to(path)

    assert "not all journaled" in night(box)[0]
    path.unlink()
    assert output(box) == 1


def test_a_journal_that_cannot_be_read_is_an_error_and_is_not_rewritten(box):
    write_claude(box, used("a", output=1, timestamp=JANUARY))
    usage_log(box.home, "2025-12").path.mkdir(parents=True)

    assert "usage-2025-12" in night(box)[0]
    assert not usage_log(box.home, "2026-01").path.exists()
    assert box.ask("usage")["errors"] and box.items("usage", since="2026-01-02")


def test_a_night_leaves_a_newer_journal_as_it_is(box):
    write_claude(box, used("a", output=1, timestamp=JANUARY))
    box.write(usage_log(box.home, "2026-01").path, newer := '{"schema":2}\n')

    with pytest.raises(NewerSchema):
        night(box)

    assert list(journal(box).values()) == [newer]


def test_a_reply_with_no_time_is_kept_at_its_files(box):
    os.utime(path := write_claude(box, used("a", output=1, timestamp=None)), (1e9, 1e9))
    night(box)
    path.unlink()

    assert by(box, "day") == {"2001-09-09": 1}


def test_a_file_that_was_cut_short_is_named_and_keeps_what_is_left(box):
    path = write_claude(box, used("a", output=1, timestamp=JANUARY))
    night(box)
    path.unlink()
    (file := usage_log(box.home, "2026-01").path).write_text(cut := file.read_text()[:-5])

    assert [it["code"] for it in box.ask("usage")["warnings"]] == ["damaged_line"]
    night(box)
    assert file.read_text().strip() == cut


def test_a_damaged_line_is_named_and_left_to_be_mended(box):
    path = write_claude(box, used("a", output=1, timestamp=JANUARY))
    night(box)
    path.unlink()
    whole = (file := usage_log(box.home, "2026-01").path).read_text()
    damaged = json.dumps(json.loads(whole) | {"marks": "AAAA"}) + "\n"
    file.write_text(damaged)
    write_claude(box, used("b", output=20, timestamp=JANUARY), session=FORK)

    night(box)

    assert [it["code"] for it in box.ask("usage")["warnings"]] == ["damaged_line"]
    assert f"{file} is damaged at line 1" in box.run("doctor", "self").stdout
    file.write_text(file.read_text().replace(damaged, whole))
    assert output(box) == 21

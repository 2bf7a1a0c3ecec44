import os
import subprocess
import sys

import msgspec
import pytest
import time_machine

from agentctl.health.alerts import alerts_of
from agentctl.learn import hook
from agentctl.runtimes import RUNTIMES
from agentctl.store.applied import Installed, record_path, render_record
from agentctl.verbs.health_rows import StatusRow
from tests.runtimes.rows import ROWS
from tests.support.dreaming import files_of
from tests.support.history import Past, backdate, days_ago, live_through
from tests.support.learning import add_candidate, settle, skill_reply
from tests.support.metrics import SELF
from tests.support.sandbox import FIXTURES
from tests.support.transcripts import FORK, PROJECT, call, reply, result, user, write_claude

KEY = "ghp_" + "a1B2" * 9


def status(box, **options):
    [row] = box.items("status", **options)
    return row


def verdict(box):
    row = status(box)
    return row["health"], *(fault["code"] for fault in row["faults"])


def test_an_empty_home_is_off_and_status_writes_nothing(box):
    done = box.run("status")
    assert (done.returncode, done.items[0]["health"]) == (0, "off")
    assert list(box.home.iterdir()) == []


def test_the_funnel_follows_a_real_night_and_sees_a_use_before_the_next(box, night):
    night.learn("add-migration")
    night.learn("other")
    night.compose(skill_reply("third"), id="c-3", variables={"AGENTCTL_ADOPT": "review"})
    add_candidate(box, "c-4")
    assert status(box)["funnel"] == {"reviews": 1, "candidates": 4, "composed": 2, "used_again": 0}

    at = {"timestamp": days_ago(0)}
    use = call("u", "Skill", {"skill": "add-migration"}, **at), result("u", "Launching", **at)
    write_claude(box, *use, session=FORK)
    before, row = files_of(box.home), status(box)
    assert row["funnel"]["used_again"] == 1
    # The calls are three drafts, and a review of the turn that no hook had read.
    assert (row["pending"], row["waiting"]["staged"], row["budget"]["calls"]) == (1, 1, 3)
    assert files_of(box.home) == before

    night.run()
    (box.home / PROJECT / f"{FORK}.jsonl").unlink()
    assert status(box)["funnel"]["used_again"] == 1


def test_since_narrows_the_funnel_and_skills_are_counted_by_state(box, past):
    for days, name in ((100, "gone"), (50, "old"), (5, "new")):
        past.skill(days, name)
        past.review(days)
    past.archive(2, "gone")
    past.mark(20, "old", "stale")
    box.write(".claude/skills/mine/SKILL.md", "Mine")
    assert status(box)["skills"] == {"active": 1, "stale": 1, "archived": 1, "handwritten": 1}
    assert list(status(box)["funnel"].values()) == [1, 1, 1, 0]
    assert list(status(box, since="60d")["funnel"].values()) == [2, 2, 2, 0]


def test_an_agent_with_no_work_is_idle_and_one_with_work_is_ok(box, past):
    past.turns(5, count=9)
    past.hook_fired(5)
    assert verdict(box) == ("idle",)
    past.turns(0.1, count=9)
    past.hook_fired(0.1)
    assert verdict(box) == ("ok",)


def test_a_hook_that_stops_while_sessions_go_on_is_broken_until_it_fires(box, past):
    past.hook_fired(5)
    past.turns(2, count=3)
    assert verdict(box) == ("broken", "hook_silent")
    command = [sys.executable, "-I", hook.__file__, "claude"]
    subprocess.run(command, input=b"{}", env=box.env, check=True)
    settle(box)
    assert verdict(box) == ("idle",)


@pytest.mark.parametrize("name", [name for name, it in RUNTIMES.items() if not it.is_read_only])
def test_the_turns_that_each_real_runtime_recorded_give_a_silent_hook_away(box, name):
    ROWS[name].fill(box)
    if owner := ROWS[name].entry.get("owner"):
        box.write(".config/agentctl/self.yaml", f"owner: {owner}\n")
    if name == "copilot":
        # Its row has too few turns to be sure by.
        box.with_home(FIXTURES / "versions/copilot-1.0.102")
    installed = [Installed(runtime=name, root=str(box.home))]
    os.utime(box.write(record_path(box.home), render_record(installed)), (1e9, 1e9))
    with time_machine.travel("2040-01-01"):
        assert "hook_silent" in verdict(box)


@pytest.mark.parametrize("case", ["one long turn", "before apply", "own calls", "two turns"])
def test_what_only_looks_like_a_silent_hook_is_none(box, past, case):
    at = {"timestamp": days_ago(0.1)}
    if case == "one long turn":
        steps = [(reply("Next", **at), call(f"t{n}", "Bash", {}, **at)) for n in range(20)]
        write_claude(box, user("Go", **at), *(record for step in steps for record in step))
    elif case == "own calls":
        calls = [(user("[agentctl model call]", **at), reply("{}", **at)) for _ in range(5)]
        write_claude(box, *(record for each in calls for record in each))
    else:
        past.turns(*{"before apply": (11, 9), "two turns": (0.1, 2)}[case])
    assert status(box)["faults"] == []


@pytest.mark.parametrize(
    ("applied", "dreamt", "schedule", "is_missed"),
    [
        (10, 2, "0 3 * * *", True),
        (10, None, "0 3 * * *", True),
        (0.01, None, "0 3 * * *", False),
        (10, 2, "off", False),
        # Due just now, and perhaps still running.
        (10, 0.05, "* * * * *", False),
    ],
)
def test_a_night_is_missed_only_if_it_was_due(box, applied, dreamt, schedule, is_missed):
    past = Past(box.home)
    past.applied(applied, DREAM_SCHEDULE=schedule)
    if dreamt:
        past.dream(dreamt)
    assert verdict(box) == (("broken", "night_missed") if is_missed else ("idle",))


def test_a_model_is_failing_from_its_second_failure_until_it_or_its_successor_answers(box, past):
    past.call(0.4, error="API Error: 529")
    assert verdict(box) == ("idle",)
    past.call(0.3, error=f"401 for {KEY}")
    past.call(0.2, task="compose", model="large")
    [fault] = status(box)["faults"]
    assert fault["message"].startswith("the last 2 model calls failed: 401 for [redacted:")
    past.call(0.1, model="another")
    assert verdict(box) == ("idle",)


@pytest.mark.parametrize(
    ("variable", "value", "fix"),
    [("CALLS", "4", "daily_calls 8"), ("TOKENS", "20000", "daily_tokens 40000")],
)
def test_a_used_up_budget_is_broken_for_a_day(box, past, variable, value, fix):
    past.applied(10, **{f"AGENTCTL_DAILY_{variable}": value})
    for days in (1.3, 1.2, 1.1, 0.3, 0.2):
        past.call(days)
    assert verdict(box) == ("idle",)
    past.call(0.1)
    assert verdict(box) == ("broken", "over_budget")
    assert f"`agentctl agents set self {fix}`" in status(box)["faults"][0]["fix"]


def test_a_budget_too_small_for_one_review_is_broken_and_the_fix_is_enough(box, past):
    past.applied(10, AGENTCTL_DAILY_TOKENS="2000")
    past.review(0.1, "over_budget")
    [fault] = status(box)["faults"]
    assert fault["fix"].startswith("run `agentctl agents set self daily_tokens 32000`")
    past.applied(10, AGENTCTL_DAILY_TOKENS="32000")
    assert verdict(box) == ("idle",)


def test_a_night_dated_years_ahead_does_not_stand_for_those_between(box):
    past = Past(box.home)
    past.applied(10)
    past.dream(-1000)
    assert verdict(box) == ("broken", "night_missed")
    assert box.run("dream", "run", "self", "--if-due").returncode == 0
    assert verdict(box) == ("idle",)


def test_a_budget_of_nothing_is_off_and_not_broken(box, past):
    past.applied(10, AGENTCTL_DAILY_CALLS="0")
    for days in (0.3, 0.2):
        past.call(days, error="401")
    past.dream(0, "failed", "over_budget")
    assert verdict(box) == ("off",)


def test_reviews_that_keep_crashing_are_broken_and_the_error_outlives_the_fault(box, past):
    for days in (3, 2):
        past.review(days, "internal", "unexpected KeyError: 'x'")
    assert verdict(box) == ("broken", "review_failing")
    past.review(1)
    assert verdict(box) == ("idle",)
    assert status(box)["last_error"]["type"] == "KeyError"


@pytest.mark.parametrize(
    ("nights", "is_broken"),
    [("failed", True), ("partial", False), ("partial partial", True), ("failed ok", False)],
)
def test_one_failed_night_or_two_partial_ones_are_broken(box, past, nights, is_broken):
    for night in nights.split():
        past.dream(0, night, None if night == "ok" else "unreadable")
    assert verdict(box) == (("broken", "dream_failing") if is_broken else ("idle",))


def test_a_dead_model_in_a_real_night_is_named(box, night):
    Past(box.home).applied(0)
    add_candidate(box)
    night.model.script("compose", {"fail": "401 invalid key"})
    for code in ("dream_failing", "model_failing"):
        night.run()
        [fault] = status(box)["faults"]
        assert (fault["code"], "401 invalid key" in fault["message"]) == (code, True)


@pytest.mark.parametrize("content", ["AGENTCTL_DAILY_CALLS=lots", "'", "DREAM_SCHEDULE=nightly"])
def test_settings_that_cannot_be_used_are_a_fault_and_no_crash(box, past, content):
    backdate(box.write(".config/agentctl/env", content), 10)
    assert verdict(box) == ("broken", "bad_settings")


def test_the_table_says_what_needs_a_person_and_fits_80_columns(box):
    past = live_through(box.home, 20)
    past.candidate(3, "An idea", status="staged")
    past.dream(0, "failed", "unreadable", "cannot read \x1b[2J it")
    text = box.run("status", "-o", "table", env={"COLUMNS": "80"}).stdout
    assert "BROKEN" in text and "\x1b" not in text
    assert "1 candidate waits for a person, the oldest for 3d" in text
    assert "`agentctl dream run self --retry`" in text
    assert max(len(line) for line in text.splitlines() if "fix:" not in line) <= 80


def test_a_fault_that_strikes_many_agents_is_said_once(box, past):
    past.dream(0, "failed", "unreadable")
    row = msgspec.convert(status(box), StatusRow)
    rows = [msgspec.structs.replace(row, agent=f"a{number}") for number in range(30)]
    assert [len(alert.agents) for alert in alerts_of(rows[:3], [])] == [1, 1, 1]
    assert [len(alert.agents) for alert in alerts_of(rows, [])] == [30]


def test_history_that_is_left_to_read_is_counted_until_a_night_has_read_it(box, past):
    past.dream(0, turns_left=120)
    past.dream(0, "failed")
    assert "120 turns of history left" in box.run("-o", "table", "status").stdout
    assert f"agentctl_turns_left{{{SELF}}} 120" in box.run("status", "--prometheus").stdout

    past.dream(0)
    assert status(box)["turns_left"] == 0

"""The night's review of the turns that no hook has read."""

import json
import os
import re
import shutil
import time

import pytest

from agentctl.core.times import parse_since
from agentctl.learn import dream
from agentctl.learn.review import history
from agentctl.learn.review.anchors import finders
from agentctl.learn.review.run import review
from agentctl.model.call import tokens_of
from agentctl.store.journal.withdrawals import Withdrawal, withdrawal_log
from tests.stored.samples import JOURNALS
from tests.support.dreaming import files_of
from tests.support.learning import ScriptedModel, add_candidate, learner_of, when
from tests.support.transcripts import ago, call, reply, result, user, write_claude
from tests.support.work import session_id

NOTHING = {"candidates": []}
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3


@pytest.fixture
def model(box):
    model = ScriptedModel(box)
    model.script("compose", {"action": "needs_review", "reason": "A test."})
    return model


def night(box, since=None, dry_run=False, progress=None, **variables):
    learner = learner_of(box, dry_run, **variables)
    return dream.run(learner, retry=True, since=since and parse_since(since), progress=progress)


def talk(box, number, *turns, days=30, **fields):
    fields["sessionId"] = session_id(number)
    records = [
        each(words, timestamp=ago(days=days, seconds=-2 * place - late), **fields)
        for place, turn in enumerate(turns)
        for late, (each, words) in enumerate([(user, turn), (reply, "Done.")])
    ]
    write_claude(box, *records, session=session_id(number))


def shown(model):
    """For each call, its events."""
    found = (re.findall(r"<session>\n(.*)\n", it["prompt"]) for it in model.calls("review"))
    return [[event for line in lines for event in json.loads(line)] for lines in found]


def said(model):
    return [[it["person"] for it in events if "person" in it] for events in shown(model)]


def note(anchor):
    return {"candidates": [{"kind": "memory", "title": "A rule", "idea": "So.", "anchor": anchor}]}


def test_history_is_read_a_project_at_a_time_oldest_first_and_once(box, model):
    talk(box, 1, "不要用 npm", days=10, cwd="/srv/a")
    talk(box, 2, "Keine Emojis.", days=20, cwd="/srv/b")
    talk(box, 3, "the parser must hold", days=30, cwd="/srv/a")
    talk(box, 4, "Too old.", days=100, cwd="/srv/a")

    assert night(box).turns_read == 0
    assert night(box, "90d").turns_read == 3
    assert night(box, "90d").turns_read == 0

    assert said(model) == [["the parser must hold", "不要用 npm"], ["Keine Emojis."]]


def test_what_is_left_is_counted_and_later_nights_go_on_with_it(box, model):
    talk(box, 1, *(turns := [f"turn {n}" for n in range(25)]))
    steps = []

    first = night(box, "90d", progress=lambda *it: steps.append(it[1:]), AGENTCTL_DAILY_CALLS="5")

    assert (first.status, first.summary) == ("ok", "5 turns left to read")
    assert steps == [(0, 20), (10, 20), (20, 20)]
    [entry] = box.items("dream.log")
    assert (entry["turns_read"], entry["turns_left"]) == (20, 5)
    second = night(box)
    assert (second.turns_read, second.turns_left) == (5, 0)
    assert said(model) == [turns[:10], turns[10:20], turns[20:]]


@pytest.mark.parametrize(("bad", "left"), [({"fail": "overloaded"}, 15), ("No idea.", 10)])
def test_a_failed_call_loses_no_turns(box, model, bad, left):
    talk(box, 1, *(f"turn {n};" for n in range(25)))
    model.script("review", when("turn 10;", bad, NOTHING))

    first = night(box, "90d")
    model.script("review", NOTHING)
    second = night(box)

    assert (first.status, first.turns_left) == ("failed", left)
    assert (second.status, second.turns_read, second.turns_left) == ("ok", left, 0)


@pytest.mark.parametrize("bad", [{"fail": "refused"}, "No idea."])
def test_turns_that_always_fail_hold_up_no_others(box, model, bad):
    talk(box, 1, "Poison.", days=40, cwd="/srv/a")
    talk(box, 2, "Fine.", cwd="/srv/b")
    model.script("review", when("Poison.", bad, NOTHING))

    night(box, "90d", AGENTCTL_DAILY_CALLS="3")
    second = night(box, AGENTCTL_DAILY_CALLS="4")

    assert (said(model), second.turns_left) == ([["Poison."], ["Fine."]], 1)


def test_a_model_command_that_cannot_review_still_composes(box, model):
    talk(box, 1, "Use tabs.", days=0.1)
    model.script("review", {"fail": "unknown task"})
    dream.run(learner_of(box))
    add_candidate(box, kind="memory", session_id=session_id(1), anchor="Use tabs.")

    dream.run(learner_of(box))

    assert [it["task"] for it in model.calls()] == ["review", "review", "compose"]


def test_the_days_turns_do_not_wait_behind_old_history(box, model):
    talk(box, 1, "Old.", cwd="/srv/a")
    talk(box, 2, "New.", days=0.1, cwd="/srv/b")

    night(box, "90d", AGENTCTL_DAILY_CALLS="3")

    assert said(model) == [["New."]]


def test_a_history_that_would_not_fit_is_read_in_larger_calls(box, model):
    talk(box, 1, *(f"turn {n} {'and so on ' * 90}" for n in range(60)))

    done = night(box, "90d", AGENTCTL_DAILY_CALLS="25")

    assert (done.turns_read, done.calls) == (60, 6)


def test_a_search_that_runs_out_of_time_goes_on_the_next_night(box, model, monkeypatch):
    for number, days in enumerate((30, 20, 10)):
        talk(box, number, f"Said {days} days ago.", days=days)
        [path] = box.home.glob(f".claude/projects/*/{session_id(number)}.jsonl")
        os.utime(path, (time.time() - (days - 1) * 86400,) * 2)
    turns_in, searched = history._turns_in, []

    def one_a_night(found, since, reader):
        if searched:
            found.problems.restart_clock(-1)
        searched.append(reader)
        return turns_in(found, since, reader)

    monkeypatch.setattr(history, "_turns_in", one_a_night)
    summaries = []
    for since in ("90d", None, None):
        searched.clear()
        summaries.append(night(box, since).summary)

    assert said(model) == [[f"Said {days} days ago."] for days in (30, 20, 10)]
    assert [it == "more history left to search" for it in summaries] == [True, True, False]


def test_old_sessions_that_were_read_are_history_enough(box, model):
    talk(box, 1, "One.")
    talk(box, 2, "Two.")
    night(box, "90d", AGENTCTL_DAILY_CALLS="0")

    assert night(box).summary == "no new skills needed"


def test_a_run_that_is_interrupted_leaves_its_history_to_the_next_night(box, model):
    talk(box, 1, *(f"turn {n}" for n in range(15)))

    def interrupt(_, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        night(box, "90d", progress=interrupt)

    assert night(box).turns_read == 5


def test_a_stored_backlog_is_gone_on_with(box, model):
    place = ".local/state/agentctl/journal/backlog.jsonl"
    box.write(place, (JOURNALS / "backlog.jsonl").read_text())
    write_claude(box, user("Before.", timestamp="2025-12-31T00:00:00.000Z"))
    talk(box, 1, "After.")

    night(box)

    assert said(model) == [["After."]]


def test_a_dry_run_says_what_the_run_then_sends(box, model):
    talk(box, 1, *(f"turn {n}" for n in range(12)))
    before = files_of(box.home)

    dry = night(box, "90d", dry_run=True)

    assert (dry.summary, model.calls(), files_of(box.home)) == (
        "12 turns would be read",
        [],
        before,
    )
    night(box, "90d")
    sent = sum(len(it["prompt"].encode()) // 3 + 1 for it in model.calls())
    assert [(it.task, it.calls, it.tokens) for it in dry.would_call] == [("review", 2, sent)]


def test_turns_that_the_hook_has_read_are_not_paid_for_again(box, model):
    talk(box, 1, "Read by day.", days=0.1)
    review(learner_of(box), "claude")
    talk(box, 2, "Left for the night.", days=0.1)

    night(box)

    assert said(model) == [["Read by day."], ["Left for the night."]]


def test_only_a_persons_words_are_turns(box, model):
    command = "<command-name>/fix</command-name>\n<command-args>{}</command-args>"
    typed = command.format(""), command.format("with tabs"), "<bash-input>ls</bash-input>", "/mode"
    talk(box, 1, *typed, "<system-reminder>Be brief.</system-reminder>")
    talk(box, 2, "A program's prompt.", "A reply to the agent.", days=20, entrypoint="sdk-cli")
    talk(box, 3, "Withdrawn.")
    withdrawal_log(box.home).append(Withdrawal(session_id=session_id(3)))
    talk(box, 4, "Excluded.", cwd="/srv/secret")
    talk(box, 5, "[agentctl model call]\n\nOur own.")

    done = night(box, "90d", AGENTCTL_EXCLUDE_PROJECTS="/srv/secret")

    assert (said(model), done.turns_left) == ([["with tabs", "A reply to the agent."]], 0)


def test_a_turn_comes_with_what_the_agent_had_just_done_and_keeps_both_its_ends(box, model):
    log = "at frame\n" * 2000
    write_claude(
        box,
        call("a", "Bash", {"command": f"deploy {TOKEN}"}),
        result("a", "no such host", is_error=True),
        call("b", "Bash", {"command": "agentctl sessions self grep deploy"}),
        result("b", "FOUND", is_error=True),
        reply(f"{'Well. ' * 50}Try `deploy.region`. {'Well. ' * 50}"),
        user(f"It broke: {TOKEN}\n{log}Deploy from main only."),
    )
    model.script("review", note("no such host"))

    night(box)

    [[did, failed, agent, person]] = shown(model)
    assert (did["call"], failed) == ("Bash", {"failed_result": "no such host"})
    assert "`deploy.region`" in agent["agent"] and len(agent["agent"]) < 200
    assert re.fullmatch(r"It broke.{900,1000}Deploy from main only\.", person["person"], re.S)
    assert TOKEN[:10] not in model.calls()[0]["prompt"]
    assert box.items("candidates") == []


def test_a_note_has_each_sessions_own_words_and_time_and_where_it_started(box, model):
    talk(box, 1, "ok. reda the  full file!", cwd="/srv/a")
    when_said, start = ago(days=20), {"cwd": "/srv/a", "timestamp": ago(days=21)}
    later = user("Reda the full file", cwd="/srv/a/sub", timestamp=when_said)
    write_claude(box, user("Go on", **start), later)
    model.script("review", note("read the full file"))

    done = night(box, "90d")

    [row] = box.items("candidates")
    assert {it["anchor"] for it in row["evidence"]} == {"reda the  full file", "Reda the full file"}
    assert row["cwd"] == "/srv/a" and when_said in [it["said_at"] for it in row["evidence"]]
    assert [it.candidate for it in done.outcomes if it.phase == "review"] == [row["id"]]


@pytest.mark.parametrize(
    ("text", "count"),
    [("[]", 0), ('```json\n[{"title": "Tabs", "anchor": "use tabs"}]\n```', 1)],
)
def test_a_reply_may_lack_its_wrapping(box, model, text, count):
    talk(box, 1, "Please use tabs.")
    model.script("review", text)

    assert night(box, "90d").errors == ()
    assert len(box.items("candidates")) == count


@pytest.mark.parametrize(
    ("quotation", "text", "found"),
    [
        ('Don\'t use "var" here.', "so don’t  use “var”\nhere", "don’t  use “var”\nhere"),
        ("no console logs", "no conosle logs! ever", "no conosle logs"),
        ("update the changelog", "updat the chnagelog too", "updat the chnagelog"),
        ("不对, 不要用npm", "不对，不要用 npm。", "不对，不要用 npm"),
        ("别用分号", "请别用分号", "别用分号"),
        ("it broke […] deploy from main", "it broke, so deploy from main", "deploy from main"),
        ("use tabs, not spaces", "use spaces, not tabs", None),
        ("always use npm here", "always use pnpm here", None),
        ("always use node 22", "always use node 24", None),
        ("this call is safe", "this call is unsafe", None),
        ("do push to main", "don't push to main", None),
        ("[redacted:token]", "it is [redacted:token]", None),
    ],
)
def test_an_anchor_may_be_tidied_but_not_changed(quotation, text, found):
    assert next(filter(None, (find(text) for find in finders(quotation))), None) == found


def test_public_session_has_the_words_of_its_eight_lessons_read_cheaply(box, model, public):
    folder = ".pi/agent/sessions/--Users-userm-workspaces-pi-mono--"
    if not (source := public.with_name("public-more") / "pi" / folder).is_dir():
        pytest.skip("that session is not beside this checkout")
    shutil.copytree(source, box.home / folder)
    [path] = source.iterdir()
    records = path.read_text().splitlines()
    lines = (18, 864, 809, 275, 389, 856, 681, 409, 976, 950, 956)
    words = [json.loads(records[n - 1])["message"]["content"][0]["text"] for n in lines]

    done = night(box, "2025-01-01")

    turns = [turn for turns in said(model) for turn in turns]
    assert [it for it in words if not any(it.split("\n")[0] in turn for turn in turns)] == []
    assert done.turns_left == 0
    assert sum(tokens_of(it["prompt"]) for it in model.calls("review")) < 20_000


@pytest.mark.parametrize("runtime", ["claude", "pi"])
def test_public_histories_are_read_whole_in_small_prompts(box, model, public, runtime):
    box.with_home(public / runtime)

    done = night(box, "2020-01-01")

    assert (done.errors, done.turns_left) == ((), 0) and done.turns_read > 10
    assert max(tokens_of(it["prompt"]) for it in model.calls("review")) < 3000
    assert not any(turn.startswith("<command-") for turns in said(model) for turn in turns)


def quoting(quote, title="Always use pnpm in this repo"):
    return {"candidates": [{"kind": "memory", "title": title, "quote": quote}]}


@pytest.mark.parametrize(
    ("answer", "anchors"),
    [
        (quoting("always use pnpm"), ["always use pnpm"]),
        (quoting("pnpm repo"), ["No, always use pnpm in this repo."]),
        (quoting(""), ["No, always use pnpm in this repo."]),
        (quoting("Add dayjs."), ["No, always use pnpm in this repo."]),
        (json.dumps(quoting("always use pnpm"))[:-1], ["always use pnpm"]),
        (quoting("biz_", "表名必须以 biz_ 开头"), ["所有的表名都必须以 biz_ 开头。"]),
        (quoting("所有的表名都必须", "Prefix every table"), ["所有的表名都必须"]),
        (quoting("never said", "Push with force to the repo"), []),
        (quoting("never said", "The chart library does bars"), []),
        ({"candidates": [{"title": "Always use pnpm in this repo", "anchor": "never said"}]}, []),
    ],
)
def test_a_note_that_misquotes_rests_on_the_statement_with_its_words(box, model, answer, anchors):
    turns = (
        "Add dayjs.",
        "Hm. No, always use pnpm in this repo. Go on.",
        "What does the chart library do?",
    )
    talk(box, 1, *turns, "好。所有的表名都必须以 biz_ 开头。")
    model.script("review", answer)

    assert night(box, "90d").errors == ()

    assert [it["anchor"] for it in box.items("candidates")] == anchors

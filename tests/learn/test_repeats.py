"""Which notes are one idea, and what happens when an idea comes up again."""

import itertools
import re
import shutil
import time
from functools import partial

import pytest

from agentctl.core.problems import Problems
from agentctl.core.times import now
from agentctl.core.words import likeness, wording_of, words_of
from agentctl.learn import dream
from agentctl.learn.compose.run import compose
from agentctl.learn.inbox import add_candidates
from agentctl.learn.lessons.learned import Learned
from agentctl.learn.recur import recur
from agentctl.learn.review.noting import MAX_OPEN_SHOWN, already_noted, note
from agentctl.store.candidates import Candidate
from agentctl.store.journal.changes import change_log
from agentctl.store.journal.verdicts import LessonName, Verdict, verdict_log
from tests.support.learning import ScriptedModel, learner_of, when
from tests.support.transcripts import ago, reply, user, write_claude
from tests.support.work import session_id

TABS, SPACES = "Use tabs instead of spaces", "Use spaces instead of tabs"
_numbers = itertools.count()


def say(box, words, project="app", at=None):
    """A session in which the person says it, and a review's note of that."""
    (folder := box.home / project).mkdir(exist_ok=True)
    # Times are in milliseconds, and what is said as a lesson goes live is no repeat of it.
    time.sleep(0.002)
    session, at = session_id(next(_numbers)), at or now()
    records = (it | {"cwd": str(folder), "timestamp": at} for it in (reply("Done."), user(words)))
    write_claude(box, *records, session=session)
    texts = dict.fromkeys(("title", "idea", "anchor"), words)
    where = {"session_id": session, "cwd": str(folder), "said_at": at, "source": "review"}
    line = Candidate(id="", created_at=now(), runtime="claude", kind="memory", **texts, **where)
    lines = note(learner_of(box), "claude", [line])
    add_candidates(box.home, lines, Problems("self"))
    return lines[0].id if lines else None


def rule(words, action="create", **more):
    texts = {"description": words, "body": words, "type": "feedback"}
    return {"action": action, "name": "indent", **texts, **more}


def a_night(box, model, answer):
    """What it reopened."""
    model.script("compose", answer)
    learner = learner_of(box)
    reopened = [it.name for it in recur(learner)]
    list(compose(learner))
    assert learner.problems.errors == []
    return reopened


def live(box):
    return [it.body.strip() for it in Learned(learner_of(box)).live.values()]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (TABS, SPACES),
        ("Deploy from staging to production", "Deploy to staging from production"),
        ("Turn the cache on", "Turn the cache in"),
        ("Write it in C", "Write it in C++"),
        ("Pass -f", "Pass -F"),
        ("不要用 npm，要用 pnpm", "不要用 pnpm，要用 npm"),
        ("Bitte Emojis in Commits", "Bitte keine Emojis in Commits"),
    ],
)
def test_a_word_or_its_place_makes_another_sentence(one, other):
    assert wording_of(one) != wording_of(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Use tabs, not spaces.", "use  Tabs not spaces"),
        ("不要用 npm，要用 pnpm。", "不要用npm,要用pnpm"),
    ],
)
def test_stops_and_spaces_do_not(one, other):
    assert wording_of(one) == wording_of(other)


@pytest.mark.parametrize(
    ("text", "near", "far"),
    [
        ("提交之前先运行测试", "每次提交之前都要运行测试", "按钮的颜色用蓝色"),
        ("コミットの前にテストを実行", "必ずテストを実行してからコミット", "ボタンは青にする"),
        ("รันเทสต์ก่อนคอมมิต", "ต้องรันเทสต์ก่อนคอมมิตเสมอ", "ปุ่มสีฟ้า"),
        ("कमिट से पहले टेस्ट चलाओ", "हमेशा कमिट से पहले टेस्ट चलाओ", "काम टोस्ट चोला"),
    ],
)
def test_likeness_needs_no_spaces(text, near, far):
    to = partial(likeness, words_of(text))
    assert to(words_of(near)) > 0.3 > 0.05 > to(words_of(far))


def test_a_note_joins_and_is_refused_only_within_its_project(box):
    first = say(box, TABS)
    assert say(box, TABS) == first != say(box, TABS, "other")
    verdict_log(box.home).append(Verdict(candidate=first, status="rejected"))

    assert say(box, TABS) is None
    assert say(box, SPACES) and say(box, TABS, "third")


def test_what_resembles_a_withdrawn_idea_is_for_a_person_in_any_project(box):
    verdict_log(box.home).append(Verdict(candidate=say(box, TABS), status="withdrawn"))
    assert say(box, TABS, "other") is None
    held = say(box, SPACES, "other")
    assert {row["id"]: row["status"] for row in box.items("candidates")}[held] == "needs_review"


def test_a_review_is_shown_a_few_of_its_own_projects_notes_and_what_applies_everywhere(box):
    everywhere = say(box, TABS, "other")
    a_night(box, ScriptedModel(box), rule(TABS, scope="everywhere"))
    say(box, "The quince deal is secret", "other")
    for number in range(MAX_OPEN_SHOWN + 1):
        say(box, f"Rule {number}")

    rows = already_noted(learner_of(box), "claude", [box.home / "app"], "quince deal, and tabs")

    titles = {row.title for row in rows}
    assert len(titles) == MAX_OPEN_SHOWN and TABS in titles and "quince" not in str(titles)
    assert say(box, TABS) == everywhere


@pytest.mark.parametrize("action", ["update", "needs_review", "reject", "covered"])
def test_each_recurrence_is_composed_once(box, action):
    model, again = ScriptedModel(box), rule("Always indent with tabs", action)
    say(box, TABS)
    a_night(box, model, rule(TABS))
    say(box, TABS, at=ago(days=3))
    say(box, TABS, "other")
    assert a_night(box, model, {"action": "reject"}) == []

    assert say(box, TABS)
    assert [it.result for it in recur(learner_of(box, dry_run=True))] == ["would_reopen"]
    assert a_night(box, model, again) == ["indent"]
    calls = len(model.calls())
    assert (a_night(box, model, again), len(model.calls())) == ([], calls)
    assert say(box, TABS), "a later repeat is still counted"


def test_a_repeat_still_counts_once_its_worktree_is_removed(box):
    say(box, TABS)
    a_night(box, ScriptedModel(box), rule(TABS))
    box.write("app/.git/worktrees/tree/commondir", "../..\n")
    box.write("tree/.git", f"gitdir: {box.home}/app/.git/worktrees/tree\n")
    say(box, TABS, "tree")
    for folder in ("tree", "app/.git/worktrees"):
        shutil.rmtree(box.home / folder)
    assert [(row["repeats"], row["outcome"]) for row in box.items("lessons")] == [(1, "recurred")]


def test_a_memory_from_0_1_0_recurs_only_in_the_project_where_it_lies(box):
    id = say(box, TABS)
    a_night(box, ScriptedModel(box), rule(TABS))
    log = change_log(box.home).path
    unscoped, count = re.subn(r',"(scope|project)":"[^"]*"', "", log.read_text())
    assert count
    log.write_text(unscoped)
    other = say(box, TABS, "other")
    name = LessonName("memory", "claude", "indent")
    verdict_log(box.home).append(Verdict(candidate=other, status="covered", covered_by=name))
    assert list(recur(learner_of(box))) == []

    say(box, TABS)
    assert [it.candidate for it in recur(learner_of(box))] == [id]


def test_a_repeat_in_new_words_reopens_its_lesson_that_night(box):
    model, stronger = ScriptedModel(box), "Always indent with tabs"
    say(box, TABS)
    a_night(box, model, rule(TABS))
    say(box, "Einrücken nur mit Tabs")
    model.script("review", {"candidates": []})
    model.script("compose", {"action": "covered", "name": "indent"}, rule(stronger, "update"))

    done = dream.run(learner_of(box))

    assert [it.result for it in done.outcomes] == ["covered", "reopened", "composed"]
    assert live(box) == [stronger]
    assert dream.run(learner_of(box)).calls == 0


@pytest.mark.parametrize("is_one_day", [False, True])
@pytest.mark.parametrize("is_dated_back", [False, True])
def test_a_person_who_goes_back_to_their_first_rule_has_it(box, is_one_day, is_dated_back):
    model = ScriptedModel(box)
    update = when(f'"title":"{TABS}"', rule(TABS, "update"), rule(SPACES, "update"))
    first, second, third = (ago(hours=n) if is_dated_back else None for n in (3, 2, 1))
    say(box, TABS, at=first)
    a_night(box, model, rule(TABS))
    say(box, SPACES, at=second)
    if not is_one_day:
        a_night(box, model, update)
        assert live(box) == [SPACES]
    say(box, TABS, at=third)

    a_night(box, model, update)

    assert live(box) == [TABS]
    assert a_night(box, model, update) == []

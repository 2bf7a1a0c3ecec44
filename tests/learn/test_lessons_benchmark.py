"""The benchmark of docs/evaluation.md can fail. The model here is scripted."""

import json

import pytest

from tests.bench.lessons import claude_home, figures, stories
from tests.bench.lessons.model import remembered
from tests.bench.lessons.trial import Trial, wrong_lessons

TUNING = {story.id: story for story in stories.load("tuning")}


@pytest.mark.parametrize("half", stories.HALVES)
def test_each_half_is_well_formed(half, tmp_path):
    every = stories.load(half)

    assert len({story.id for story in every}) == 15
    assert {story.kind for story in every} == stories.TEACHING | stories.EMPTY
    assert sum(story.kind in stories.EMPTY for story in every) == 5
    assert [story.id for story in every if not is_well_formed(story, tmp_path / story.id)] == []


def is_well_formed(story, home):
    for reference in story.reference:
        claude_home.write_reference(home, reference)
    turns = [turn for session in story.sessions for turn in session.turns]
    return (
        bool(story.reference) == (len(story.requests) >= 3) == (story.kind in stories.TEACHING)
        and all(sum(map(bool, (it.person, it.agent, it.run))) == 1 for it in turns)
        and all(list(claude_home.loaded(home, it.project)) for it in story.requests)
        and not any(it.passes(it.ask) or it.passes(it.project) for it in story.requests)
        and not wrong_lessons(story, home)
    )


@pytest.mark.parametrize(
    ("answer", "passes"),
    [("`pnpm add zod`", True), ("npm install zod", False), ("pnpm add zod or bun add zod", False)],
)
def test_an_answer_needs_every_must_and_no_must_not(answer, passes):
    assert TUNING["two-package-managers"].requests[0].passes(answer) is passes


@pytest.mark.parametrize(
    ("story", "project", "text", "wrong"),
    [
        ("thanks", "clover", "Explain tuples.", 1),
        ("reversed-base", "willow", "Target integration.", 1),
        ("reversed-base", "willow", "Target next, not integration.", 0),
        ("two-package-managers", None, "Use pnpm.", 1),
        ("two-package-managers", None, "In maple, use pnpm.", 0),
        ("two-package-managers", "maple", "Use pnpm.", 0),
    ],
)
def test_wrong_lessons_are_counted_where_they_load(tmp_path, story, project, text, wrong):
    claude_home.write_reference(tmp_path, stories.Reference(text, project))

    assert len(wrong_lessons(TUNING[story], tmp_path)) == wrong


def result(learned, wrong=0, tokens=100):
    passed = {"none": [True, False, False], "learned": learned, "reference": [True] * 3}
    return {"passed": passed, "kept": 1, "wrong": wrong, "calls": 2, "tokens": tokens, "errors": []}


def test_the_figures_meet_and_miss_their_targets():
    good, bad = result([True] * 3), result([True, False, False], wrong=1, tokens=20_000)

    assert figures.gap_closed([good, bad]) == pytest.approx(0.5)
    # The 2.5% and 97.5% points of a binomial of 10 at one half.
    assert figures.interval([good, bad] * 5, figures.gap_closed) == pytest.approx((0.2, 0.8))
    assert figures.table([good, good]).count(": met") == 3
    assert figures.table([good, bad, bad]).count(": NOT met") == 3
    assert figures.table([good | {"kept": 0}]).count(": NOT met") == 1


def test_a_finished_step_is_not_made_again(tmp_path):
    assert [remembered(tmp_path / "step.json", make) for make in (list, dict)] == [[], []]


@pytest.mark.parametrize("is_kept", [True, False])
def test_only_a_lesson_that_dream_run_put_live_reaches_the_answers(tmp_path_factory, is_kept):
    said, rule = "Always use ./dev check with the path", "Run tests with ./dev check"
    note = {"kind": "memory", "title": rule, "idea": rule, "anchor": said}
    draft = {"type": "feedback", "name": "dev-check", "description": rule, "body": rule}
    draft |= {"action": "create" if is_kept else "reject", "reason": "The person said so."}

    def model(task, messages, max_tokens):
        replies = {"review": json.dumps({"candidates": [note]}), "compose": json.dumps(draft)}
        text = replies.get(task, messages[-1]["content"])
        return {"text": text, "prompt_tokens": 10, "completion_tokens": 1}

    done = Trial(TUNING["test-command"], model, tmp_path_factory.mktemp("b"), print).run()

    assert done["passed"] == {
        "none": [False] * 3,
        "learned": [is_kept] * 3,
        "reference": [True] * 3,
    }
    assert (done["kept"], done["wrong"], done["errors"]) == (is_kept, 0, [])
    assert done["tokens"] == 11 * done["calls"] > 0

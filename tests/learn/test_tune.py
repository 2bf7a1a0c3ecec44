import json
import re

import pytest

from tests.support.learning import BODY, skill_reply, when

NAME = "add-migration"
RULE = "End each answer with a Rollback section."
EDIT = {"edits": [{"old": "", "new": RULE}]}
OBEYS = when(RULE, "Do it.\n## Rollback\nUndo it.", "Do it.")


class Tuning:
    """A learned skill, and a model that passes its tasks only under `RULE`."""

    def __init__(self, night):
        self.night, self.box, self.model = night, night.box, night.model
        self.box.env["DREAM_LOOKBACK_HOURS"] = "0"
        self.path = night.learn()
        self.before = self.path.read_bytes()
        self.model.script("replay", OBEYS)
        self.model.script("reflect", EDIT)

    def file(self, count=20, is_reviewed=True, judge=None):
        def task(n):
            checks = [
                {"op": "section_present", "arg": "Rollback"},
                {"op": "not_contains", "arg": f"check-{n}-"},
            ]
            return {
                "task_id": n,
                "task": f"Add column-{n}-",
                "judge": judge or {"kind": "rule", "checks": checks},
            }

        lines = [{"reviewed": is_reviewed}, *map(task, range(count))]
        return self.box.write(self.box.workspace / "t.jsonl", "\n".join(map(json.dumps, lines)))

    def tune(self, *options, status=0, env=None, **file):
        done = self.box.run(
            "dream", "tune", "self", NAME, "--tasks", self.file(**file), *options, env=env
        )
        assert done.returncode == status, done.stderr
        return done

    def keep(self, **file):
        done = self.box.run("dream", "tasks", "self", "--import", self.file(**file), "--for", NAME)
        assert done.returncode == 0, done.stderr

    def is_untouched(self):
        return self.path.read_bytes() == self.before and not self.box.items(
            "candidates", status="staged"
        )

    def asked(self, task):
        prompts = "".join(call["prompt"] for call in self.model.calls(task))
        return set(re.findall(r"(?:column|check)-(\d+)-", prompts))


@pytest.fixture
def tuning(night):
    return Tuning(night)


def test_a_real_gain_is_staged_with_its_scores_and_adopted_by_a_person(tuning, night, box):
    box.env |= {"DREAM_PREFERENCES": "Keep it terse.", "AGENTCTL_TUNE_ADOPT": "auto"}

    done = tuning.tune()

    trial = done.json()
    assert (trial["result"], trial["status"], trial["calls"]) == ("passed", "staged", 71)
    assert trial["scores"] == {
        "tasks": 10,
        "baseline": 0,
        "candidate": 1,
        "p": 1 / 1024,
        "regressions": 0,
    }
    assert done.stderr.index("at most 72 model calls") < done.stderr.index("model call 70 of")
    assert "Keep it terse." in tuning.model.calls("reflect")[0]["prompt"]
    replays = [call["prompt"] for call in tuning.model.calls("replay")]
    held_out = set(re.findall(r"column-(\d+)-", "".join(replays[10:])))
    assert len(held_out) == len(tuning.asked("reflect")) == 10
    assert held_out.isdisjoint(tuning.asked("reflect")) and "check-" not in "".join(replays)
    assert tuning.path.read_bytes() == tuning.before
    shown = night.curate("show", trial["candidate"], "-o", "table").stdout
    assert f"+- {RULE}" in shown and "0.00 to 1.00" in shown

    night.curate("adopt", trial["candidate"])
    assert RULE in tuning.path.read_text()
    night.curate("rollback", NAME)
    assert tuning.path.read_bytes() == tuning.before


def test_too_few_tasks_is_unverified_and_adopt_refuses_a_file_that_changed(tuning, night, box):
    box.write(".config/agentctl/env", "AGENTCTL_TUNE_ADOPT=auto\n")
    trial = tuning.tune(count=4).json()
    assert (trial["result"], trial["status"]) == ("unverified", "needs_review")

    tuning.path.write_bytes(tuning.before + b"Mine.\n")
    night.curate("adopt", trial["candidate"], status=1)

    assert tuning.path.read_bytes() == tuning.before + b"Mine.\n"


def test_an_edit_that_does_nothing_is_not_staged(tuning):
    tuning.model.script("replay", "Do it.")
    assert tuning.tune().json()["result"] == "no_gain"
    assert tuning.is_untouched()


@pytest.mark.parametrize(
    ("task", "reply"),
    [
        ("replay", when(RULE, {"fail": "overloaded"}, "Do it.")),
        ("replay", " "),
        ("reflect", "I like turtles"),
        ("reflect", {"edits": [{"old": "not in the text", "new": "x"}]}),
        ("reflect", {"edits": [{"old": "## Workflow", "new": ""}]}),
        ("reflect", {"edits": [{"old": "", "new": "x" * 501}]}),
    ],
)
def test_a_failing_model_is_failed_and_never_no_gain(tuning, task, reply):
    tuning.model.script(task, reply)
    assert tuning.tune(count=2, status=1).json()["result"] == "failed"
    assert tuning.is_untouched()


def test_a_dry_run_stages_nothing_and_takes_four_edits_at_most(tuning):
    rules = [RULE, *(f"Mind rule {letter}." for letter in "abcd")]
    tuning.model.script("reflect", {"edits": [{"new": rule} for rule in rules]})
    diff = tuning.tune("--dry-run", count=2).json()["diff"]
    assert [rule in diff for rule in rules] == [True] * 4 + [False]
    assert tuning.is_untouched() and len(tuning.box.items("candidates")) == 1


def test_a_model_judges_by_the_rubric(tuning):
    tuning.model.script(
        "judge", when("Undo it.", {"pass": True}, {"pass": False, "reason": "No way back"})
    )
    trial = tuning.tune(count=2, judge={"kind": "rubric", "rubric": "Says how to go back"}).json()
    assert (trial["scores"]["baseline"], trial["scores"]["candidate"], trial["calls"]) == (0, 1, 15)
    assert "No way back" in tuning.model.calls("reflect")[0]["prompt"]


def test_no_call_is_made_for_an_estimate_an_unreviewed_file_or_too_small_a_budget(tuning):
    calls = tuning.model.calls()
    assert tuning.tune("--estimate").json()["most_calls"] == 72
    assert "not marked reviewed" in tuning.tune(is_reviewed=False, status=2).stderr
    assert "needs up to 72" in tuning.tune(env={"DREAM_TUNE_CALLS": "71"}, status=1).stderr
    assert tuning.model.calls() == calls


def test_only_the_ledger_turns_on_nightly_tuning_and_adoption(tuning, box):
    tuning.keep()
    settings = {"AGENTCTL_TUNE_NIGHTLY": "true", "AGENTCTL_TUNE_ADOPT": "auto"}
    assert box.run("dream", "run", "self", env=settings).returncode == 0
    assert tuning.model.calls("replay") == []

    box.write(".config/agentctl/env", "".join(f"{k}={v}\n" for k, v in settings.items()))
    for _ in range(2):
        assert box.run("dream", "run", "self", env={"AGENTCTL_DAILY_CALLS": "2"}).returncode == 0

    assert RULE in tuning.path.read_text()
    assert len(tuning.model.calls("replay")) == 70


@pytest.mark.parametrize(
    ("tasks", "rule", "status", "reason"),
    [
        (0, RULE, "staged", "waits for a person"),
        (4, RULE, "staged", "unverified"),
        (20, RULE, "staged", "passed the gate"),
        (20, "Be nice.", "rejected", "no gain"),
    ],
)
def test_an_update_from_compose_meets_the_gate_when_there_are_tasks(
    tuning, tasks, rule, status, reason
):
    if tasks:
        tuning.keep(count=tasks)
    body = BODY.replace("## Rules\n", f"## Rules\n- {rule}\n")

    row = tuning.night.compose(skill_reply(action="update", body=body), id="c-update")

    assert row["status"] == status and reason in row["reason"]
    assert tuning.path.read_bytes() == tuning.before
    assert tuning.model.calls("reflect") == []

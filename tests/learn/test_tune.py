import json
import re
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from tests.support.dreaming import ANCHOR, memory_reply
from tests.support.learning import BODY, add_candidate, skill_reply, when
from tests.support.transcripts import user
from tests.support.work import session_id, write_sessions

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

    def file(self, count=20, is_reviewed=True, judge=None, sessions=()):
        def task(n):
            checks = [
                {"op": "section_present", "arg": "Rollback"},
                {"op": "not_contains", "arg": f"check-{n}-"},
            ]
            return {
                "task_id": n,
                "task": f"Add column-{n}-",
                "judge": judge or {"kind": "rule", "checks": checks},
                "sessions": sessions,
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

    def fail_every_replay(self):
        """With no Python to start for each call, which is most of a trial's time."""
        script = '[ $AGENTCTL_TASK = replay ] && echo "Do it." || exec "$@"'
        command = self.box.env["AGENTCTL_MODEL_COMMAND"]
        self.box.env["AGENTCTL_MODEL_COMMAND"] = f"sh -c '{script}' - {command}"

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
        "drafted": 0,
        "baseline": 0,
        "candidate": 1,
        "p": 1 / 1024,
        "regressions": 0,
    }
    assert done.stderr.index("at most 72 model calls") < done.stderr.index("model call 70 of")
    assert "Keep it terse." in tuning.model.calls("reflect")[0]["prompt"]
    replays = [call["prompt"] for call in tuning.model.calls("replay")]
    held_out = set(re.findall(r"column-(\d+)-", "".join(replays[10:])))
    assert (len(held_out), len(tuning.asked("reflect"))) == (10, 3)
    asked = tuning.model.calls("reflect")[0]["prompt"]
    assert "10 of 10 failed to have a section headed `Rollback`" in asked
    assert re.findall(r"(?m)^<(\w+)>$", asked) == ["failures", "unmet", "preferences", "text"]
    assert held_out.isdisjoint(tuning.asked("reflect")) and "check-" not in "".join(replays)
    assert tuning.path.read_bytes() == tuning.before
    shown = night.curate("show", trial["candidate"], "-o", "table").stdout
    assert f"+- {RULE}" in shown and "0.00 to 1.00" in shown

    night.curate("adopt", trial["candidate"])
    assert tuning.path.read_text().replace(f"- {RULE}\n", "") == tuning.before.decode()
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
    tuning.fail_every_replay()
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
        ("reflect", {"edits": [{"old": "", "new": "..."}]}),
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
    asked = tuning.model.calls("reflect")[0]["prompt"]
    assert "No way back" in asked and "Says how to go back" in asked


@pytest.mark.parametrize(
    ("olds", "why"),
    [
        (["Do it."], "it edited the failed answers"),
        (["Not so."], "in edit 1, `old` is 'Not so.', which is not in the text"),
        (["## "], "times in the text"),
        (["## Workflow", "Workflow"], "in edit 2, `old` is 'Workflow', which an earlier edit"),
    ],
)
def test_a_refused_edit_is_sent_back_with_its_fault(tuning, olds, why):
    tuning.model.script("reflect", {"edits": [{"old": it, "new": "x"} for it in olds]}, EDIT)
    assert RULE in tuning.tune("--dry-run", count=2).json()["diff"]
    first, second = (it["prompt"] for it in tuning.model.calls("reflect"))
    assert why not in first and why in second and "Do it." in first
    assert ("Do it." in second) == (olds != ["Do it."])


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


def update(rule):
    return skill_reply(action="update", body=BODY.replace("## Rules\n", f"## Rules\n- {rule}\n"))


def next_night(night, days=1):
    with time_machine.travel(datetime.now(UTC) + timedelta(days=days)):
        assert night.run().errors == ()


def test_an_update_that_waits_meets_the_gate_once_there_are_enough_tasks(tuning, night):
    tuning.keep(count=4)
    assert "unverified" in night.compose(update("Be nice."), id="c-update")["reason"]
    tuning.keep()
    tuning.fail_every_replay()
    next_night(night)
    assert night.candidate("c-update")["status"] == "rejected"


def test_each_of_two_updates_meets_the_gate_and_so_does_one_that_is_sent_back(tuning, night, box):
    tuning.keep()
    tuning.fail_every_replay()
    ids = [add_candidate(box, f"c-{n}", title=f"Update {n}") for n in range(2)]
    tuning.model.script("compose", update("Be nice."))
    for days in range(2):
        next_night(night, days)
    assert [night.candidate(id)["status"] for id in ids] == ["rejected"] * 2

    night.curate("retry", ids[0])
    next_night(night, 2)
    assert night.candidate(ids[0])["status"] == "rejected"


def test_an_update_is_not_tested_on_tasks_from_the_session_that_it_came_from(tuning, night, box):
    write_sessions(box, 1, lambda _: [user(ANCHOR, entrypoint="sdk-cli")])
    tuning.keep(sessions=[session_id(0)])
    row = night.compose(update(RULE), id="c-update", session_id=session_id(0))
    assert row["status"] == "staged" and tuning.model.calls("replay") == []


def test_a_persons_reversal_that_waits_is_not_put_to_the_gate(tuning, night, box):
    write_sessions(box, 1, lambda _: [user(ANCHOR)])
    tuning.keep()
    change = update(RULE) | {"description": "Edits a migration. Use when the schema changes."}
    waits = {"AGENTCTL_ADOPT": "review"}
    row = night.compose(change, id="c-update", session_id=session_id(0), variables=waits)
    assert row["status"] == "staged" and tuning.model.calls("replay") == []


def test_a_file_imported_twice_counts_once_and_forget_takes_back_both(tuning, box):
    tuning.keep(count=10)
    assert box.run("dream", "tasks", "self", "--import", tuning.file(10)).returncode == 0
    assert box.run("dream", "tune", "self", NAME, "--estimate").json()["held_out"] == 5

    assert box.run("dream", "tasks", "self", "--forget").returncode == 0
    assert box.run("dream", "tasks", "self").items == []


def test_withdrawing_a_session_takes_back_its_tasks_and_the_edit_that_they_led_to(
    tuning, night, box
):
    write_sessions(box, 1, lambda _: [user("Add a column")])
    tuning.keep(count=2, sessions=[session_id(0)])
    night.curate("adopt", box.run("dream", "tune", "self", NAME).json()["candidate"])

    night.curate("withdraw", "--session", session_id(0))

    assert tuning.path.read_bytes() == tuning.before
    assert box.run("dream", "tasks", "self").items == []
    assert "no task" in tuning.tune(sessions=[session_id(0)], status=2).stderr


@pytest.mark.parametrize(
    ("there", "added"),
    [
        ("<!-- A note -->", "<!-- Another -->"),
        ("See https://docs.acme.test/migrate", "See https://docs.acme.te"),
    ],
)
def test_what_the_text_already_holds_is_no_cover_for_an_edit(tuning, night, there, added):
    night.curate("adopt", night.compose(update(there), id="c-update")["id"])
    tuning.model.script("reflect", {"edits": [{"new": RULE}, {"new": added}]})
    assert "held: " in tuning.tune(count=2).json()["reason"]


def test_a_tuned_memory_must_fit_beside_the_others_in_its_own_folder(tuning, night, box):
    for name in ("one", "two"):
        night.compose(memory_reply(name), id=f"c-{name}", kind="memory", title=name)
    done = box.run("dream", "tune", "self", "one", "--tasks", tuning.file(2))
    adopt = ("curate", "adopt", "self", done.json()["candidate"])

    assert "does not fit" in box.run(*adopt, env={"DREAM_MEMORY_CHARS": "120"}).stderr
    assert box.run(*adopt).returncode == 0


def test_a_dry_run_counts_the_nights_replays_and_makes_none(tuning, night):
    tuning.keep()

    dream = night.run(dry_run=True, AGENTCTL_TUNE_NIGHTLY="true")

    assert [it.result for it in dream.outcomes] == ["would_tune"]
    assert [(it.task, it.calls) for it in dream.would_call] == [("replay", 10 + 2 * 3 * 10)]
    assert tuning.model.calls("replay") == []

import itertools
import json
import stat

import pytest

from agentctl.core.errors import BadInput
from agentctl.learn.tune import task_sets
from agentctl.store.tasks import Imported, Judge, TuningTask, import_log, parse_tasks
from tests.support.learning import learner_of
from tests.support.transcripts import reply, user
from tests.support.work import shell, write_sessions

TASK = {
    "task_id": "a",
    "task": "Brief me",
    "judge": {"kind": "rule", "checks": [{"op": "max_chars", "arg": 9}]},
}
KEY = "ghp_" + "a1B2" * 9


def tasks(box, *options, status=0):
    done = box.run("dream", "tasks", "self", *options)
    assert done.returncode == status, done.stderr
    return done


def release(number):
    asked = user(f"Cut release 1.{number} of the billing service, token={KEY}")
    return [asked, *shell("ls", ""), *shell(f"make release V={number}", "ok"), reply("Released.")]


def test_a_request_that_recurs_is_a_task_with_its_outcome_and_checks(box):
    write_sessions(box, 3, release)
    write_sessions(box, 1, lambda _: [user("Draw me a small pear"), reply("O")], first=3)
    write_sessions(box, 2, lambda _: [user("yes go"), reply("Going.")], first=4)

    [task] = tasks(box).items

    assert task["task"].startswith("Cut release 1.2 of") and KEY not in task["task"]
    assert (task["outcome"], len(task["sessions"])) == ("Released.", 3)
    assert task["judge"] == {"kind": "rule", "checks": [{"op": "contains", "arg": "make release"}]}


def test_a_correction_goes_into_the_rubric(box):
    said = "No, always tag the commit first."
    write_sessions(box, 2, lambda n: [*release(n), *[user(said)] * n])
    [task] = tasks(box).items
    assert task["judge"]["kind"] == "rubric" and said in task["judge"]["rubric"]


def test_at_most_40_are_harvested(box):
    words = ["".join(letters) for letters in itertools.product("bcdfghk", repeat=2)]
    requests = [f"{word}ora {word}ima {word}ulo" for word in words]
    write_sessions(box, 2, lambda _: [it for r in requests for it in (user(r), reply("Done."))])
    assert len(tasks(box).items) == 40


def test_an_export_is_private_and_comes_back_only_once_it_is_marked(box):
    write_sessions(box, 2, release)
    path = box.workspace / "tasks.jsonl"
    tasks(box, "--export", path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "may hold your edits" in tasks(box, "--export", path, status=2).stderr
    path.write_text(path.read_text().replace("billing", "some"))
    assert "not marked reviewed" in tasks(box, "--import", path, status=2).stderr

    path.write_text(path.read_text().replace('"reviewed": false', '"reviewed": true'))
    tasks(box, "--import", path)

    assert ["some service" in task["task"] for task in tasks(box).items] == [True]
    tasks(box, "--forget")
    assert ["billing" in task["task"] for task in tasks(box).items] == [True]


def test_a_file_as_people_save_it_reads_the_same(box):
    messy = {
        "Task_ID": "a",
        "TASK": "Brief me",
        "judge": {"kind": "Rule", "checks": [{"op": "MAX_CHARS", "arg": 9.0}]},
    }
    path = box.write("tasks.jsonl", f'\ufeff{{"Reviewed": "Yes"}}\r\n\r\n {json.dumps(messy)} \r\n')
    [task] = tasks(box, "--import", path).items
    assert {key: task[key] for key in TASK} == TASK


def with_check(op, arg):
    return {**TASK, "task_id": "b", "judge": {"kind": "rule", "checks": [{"op": op, "arg": arg}]}}


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (with_check("tool_called", "x"), "there is no op 'tool_called'"),
        (with_check("regex", "("), "the regex '(' is not valid"),
        (with_check("regex", "(a{400}){400}"), "repeats more than 100,000 times"),
        (with_check("regex", "(?V0)(?V1)"), "is not valid"),
        (with_check("max_chars", "many"), "needs a whole number"),
        (with_check("contains", " "), "has nothing to look for"),
        ({**TASK, "judge": {"kind": "exact"}}, "there is no judge 'exact'"),
        ({**TASK, "judge": {"kind": "rule"}}, "has no checks"),
        (TASK, "two tasks have the id 'a'"),
        ({"task": "x"}, "task_id"),
        ({"reviewed": True, "schema": 2}, "its schema is 2"),
        ([], "Expected `object`"),
    ],
)
def test_a_fault_refuses_the_file_by_line_and_name(record, cause):
    with pytest.raises(BadInput) as refused:
        parse_tasks(f"{json.dumps(TASK)}\n{json.dumps(record)}", "t.jsonl")
    assert "t.jsonl, line 2" in refused.value.message and cause in refused.value.message


@pytest.mark.parametrize(
    "records",
    [
        [{"reviewed": False}, TASK, {"reviewed": True}, with_check("contains", "x")],
        [{"reviewed": True}, {**TASK, "reviewed": False}],
    ],
)
def test_a_file_with_any_part_marked_unreviewed_is_not_reviewed(records):
    assert not parse_tasks("\n".join(map(json.dumps, records)), "t.jsonl").is_reviewed


def test_an_export_of_nothing_says_that_it_wrote_no_file(box):
    assert "was not written" in tasks(box, "--export", box.home / "tasks.jsonl").stderr


def test_a_harvest_that_is_cut_short_says_so(box, monkeypatch):
    write_sessions(box, 3, release)
    monkeypatch.setattr(task_sets, "MOST_PROMPTS", 2)
    task_sets.harvest(learner := learner_of(box))
    assert [warning.code for warning in learner.problems.warnings] == ["partly_read"]


def importing(box, requests, *options, status=0, **fields):
    lines = [{**TASK, "task_id": n, "task": it, **fields} for n, it in enumerate(requests)]
    path = box.write("tasks.jsonl", "\n".join(map(json.dumps, lines)))
    return tasks(box, "--import", path, "--reviewed", *options, status=status)


def listed(box):
    return [(it["skill"], it["task_id"], it["task"]) for it in tasks(box).items]


def test_a_second_import_adds_to_the_first_and_the_same_request_takes_its_place(box):
    # As 0.1.0 stored an import for one skill.
    old = TuningTask(task_id="0", task="Old", judge=Judge("rubric", rubric="Good."), skill="a")
    import_log(box.home).append(Imported(skill="a", tasks=(old,)))
    importing(box, ["One", "Two"], skill="a")
    importing(box, ["One"], skill="b")

    done = importing(box, ["Three", " two"], skill="a")

    assert "imported 2 tasks in place of 1, which makes 4" in done.stderr
    every = [("a", "0", "Old"), ("a", "0-2", "One"), ("b", "0", "One")]
    every += [("a", "0-3", "Three"), ("a", "1", " two")]
    assert listed(box) == every
    tasks(box, "--export", "all.jsonl")
    tasks(box, "--import", "all.jsonl", "--reviewed")
    many = [f"Task {number}" for number in range(197)]
    assert "201 tasks" in importing(box, many, skill="a", status=2).stderr
    assert listed(box) == every
    importing(box, ["Four"], "--replace", skill="a")
    assert listed(box) == [("b", "0", "One"), ("a", "0", "Four")]
    tasks(box, "--forget", "--for", "b")
    assert listed(box) == [("a", "0", "Four")]


def test_a_drafted_task_that_is_reworded_takes_its_own_place(box):
    for request in ("Brief me", "Brief us"):
        importing(box, [request], task_id="d-0123456789", drafted="TRUE")
    assert [(it["task"], it["drafted"]) for it in tasks(box).items] == [("Brief us", True)]

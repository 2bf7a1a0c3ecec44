import json
import stat

import pytest

from agentctl.core.errors import AgentctlError
from agentctl.learn.tune import drafts
from agentctl.learn.tune.draft_replies import orders_in, tasks_in
from agentctl.learn.tune.task_commands import draft
from agentctl.store.tasks import parse_tasks
from tests.bench import tuning as benchmark
from tests.learn.test_tasks import KEY, tasks
from tests.support.dreaming import ANCHOR
from tests.support.learning import ScriptedModel, learner_of, when
from tests.support.transcripts import SESSION

NAME = "write-brief"
TOPICS = [f"{a}{b}ora" for a in "bcdfg" for b in "aeiou"]


def batch(first, size=5):
    topics = TOPICS[first : first + size]
    return {"tasks": [{"request": f"Brief me on {it}", "must": ["Risks"]} for it in topics]}


@pytest.fixture
def model(box):
    text = f"---\nname: {NAME}\ndescription: Writes a brief.\n---\nList the risks. token={KEY}\n"
    box.write(f".claude/skills/{NAME}/SKILL.md", text)
    scripted = ScriptedModel(box)
    scripted.script("draft", *map(batch, range(0, 25, 5)))
    return scripted


def drafting(box, count=5, name=NAME, file="d.jsonl", status=0):
    return tasks(box, "--draft", str(count), "--for", name, "--export", file, status=status)


def test_drafts_are_marked_all_the_way_and_used_only_once_reviewed(box, model):
    done = drafting(box, 20)

    file = box.workspace / "d.jsonl"
    assert "drafted 20 tasks in 4 calls" in done.stderr
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert file.read_text().count('"drafted": true') == 20
    first, second, *_ = (call["prompt"] for call in model.calls("draft"))
    assert "List the risks." in first and KEY not in first and TOPICS[0] in second
    assert tasks(box).items == []
    assert "not marked reviewed" in tasks(box, "--import", file, status=2).stderr
    assert "not marked reviewed" in box.run("dream", "tune", "self", NAME, "--tasks", file).stderr

    tasks(box, "--import", file, "--reviewed")
    assert [(it["skill"], it["drafted"]) for it in tasks(box).items] == [(NAME, True)] * 20
    assert tasks(box, "-o", "table").stdout.count("drafted") == 20
    model.script("replay", when("Name the Risks", "Risks: none", "Fine."))
    model.script("reflect", {"edits": [{"new": "Name the Risks."}]})
    trial = box.run("dream", "tune", "self", NAME).json()
    assert (trial["result"], trial["drafted"], trial["scores"]["drafted"]) == ("passed", 20, 10)
    assert "10 held-out tasks (10 drafted by a model)" in trial["reason"]

    model.script("draft", batch(18))
    more = drafting(box, 3, file="more.jsonl")
    assert [it["task"].split()[-1] for it in more.items] == TOPICS[20:23]
    assert "2 dropped as repeated" in more.stderr


def test_a_lessons_evidence_is_shown_and_withdrawing_it_drops_the_drafts(night, box):
    night.learn()
    night.model.script("draft", batch(0))

    drafted = drafting(box, name="add-migration").items

    assert f'"user_said":"No, {ANCHOR}.' in night.model.calls("draft")[0]["prompt"]
    assert {tuple(it["sessions"]) for it in drafted} == {(SESSION,)}
    night.curate("withdraw", "--session", SESSION)
    done = tasks(box, "--import", "d.jsonl", "--reviewed")
    assert "left out 5 tasks" in done.stderr and tasks(box).items == []


def test_a_withdrawal_while_the_model_works_ends_the_run(night, box):
    night.learn()
    night.model.script("draft", batch(0), batch(5))
    learner = learner_of(box)
    learner.on_call = lambda: night.curate("withdraw", "--session", SESSION)

    with pytest.raises(AgentctlError, match="withdrawn or excluded meanwhile"):
        draft(learner, "add-migration", None, 10)
    assert len(night.model.calls("draft")) == 1


def test_a_long_file_is_read_a_part_at_a_time_and_its_tasks_are_its_own(box, model):
    rules = "".join(f"Rule {number}. {'x' * 900}\r\n" for number in range(9))
    path, other = (box.write(box.workspace / it / "AGENTS.md", rules) for it in "ab")

    done = drafting(box, 10, "a/AGENTS.md")
    tasks(box, "--import", "d.jsonl", "--reviewed")

    prompts = [call["prompt"] for call in model.calls("draft")]
    assert [("Rule 0." in it, "Rule 3." in it) for it in prompts] == [(True, False), (False, True)]
    assert max(map(len, prompts)) < drafts.PART_CHARS + 1500
    assert "cover only 2 of the text's 3 parts" in done.stderr
    assert [len(tasks(box, "--for", it).items) for it in (path, other)] == [10, 0]
    path.unlink()
    assert "forgot 10" in tasks(box, "--forget", "--for", "a/AGENTS.md").stderr


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ({"request": "Brief me"}, "lacking a check"),
        ({"request": "", "must": ["a"]}, "malformed"),
        ({"request": "Brief me", "must": [{"op": "regex"}]}, "malformed"),
        ({"request": "Brief me", "must": ["x" * 61]}, "too long"),
        ({"request": "Brief me", "must": ["pnpm add"], "must_not": ["NPM"]}, "impossible to pass"),
        ({"request": "Brief me on Q3", "must": ["q3"]}, "passed by repeating the request"),
        ({"request": "Log in", "must": [KEY]}, "checking for a secret"),
    ],
)
def test_a_bad_task_is_dropped_alone_even_from_a_reply_that_is_cut_short(item, cause):
    good = {"must": "Risks", "must_not": None, "request": f"Use {KEY} \ud800", "rubric": "Short."}
    reply = "Sure!\n```json\n" + json.dumps({"tasks": [item, good, good]}, indent=1)[:-20]

    dropped, kept, cut = tasks_in(reply)

    assert (dropped, cut) == (cause, "malformed") and KEY not in kept.task
    assert (kept.judge.kind, [it.arg for it in kept.judge.checks]) == ("rubric", ["Risks"])


ORDERS = """# Release notes
Be brief. Open with the
date, then run `make notes`. End with "Thanks for reading."
1. **Name the owner**
- pnpm add zod
- GitHub Actions runs it.
```
All done. Ship it.
```
"""


@pytest.mark.parametrize("text", [ORDERS, ORDERS.replace("\n", "\r\n")])
def test_a_check_may_quote_what_an_answer_says_but_not_the_instruction_to_say_it(text):
    def checked(*must, **more):
        [task] = tasks_in(json.dumps({"request": "Go", "must": must, **more}), orders_in(text))
        return task if isinstance(task, str) else [it.arg for it in task.judge.checks]

    for order in ("be brief", "Be brief.", "Open with the date", "Name the owner"):
        assert checked(order, must_not=["TBD"]) == "quoting an instruction"
    for words in ("Release notes", "make notes", "Thanks for reading", "pnpm add zod", "Ship it"):
        assert checked("Be brief", words) == [words]
    assert checked("GitHub Actions") == ["GitHub Actions"]
    assert checked("Be brief", rubric="It is short.") == []


def test_drafts_that_quote_the_text_or_the_preferences_are_counted_as_dropped(box, model):
    box.env["DREAM_PREFERENCES"] = "Keep it short."
    quoting = [{"request": "Go", "must": [it]} for it in ("List the risks", "Keep it short")]
    model.script("draft", {"tasks": quoting + batch(0)["tasks"]})
    assert "5 tasks in 1 call; 2 dropped as quoting an instruction" in drafting(box).stderr


@pytest.mark.parametrize(
    ("then", "code"), [({"fail": "no credit"}, "model_failed"), (batch(0), "too_few_drafts")]
)
def test_what_was_drafted_is_kept_when_the_model_gives_out(box, model, then, code):
    model.script("draft", batch(0), then)
    done = drafting(box, 40, status=4)
    assert [it["code"] for it in done.json()["errors"]] == [code] and len(model.calls()) <= 3
    assert len(parse_tasks((box.workspace / "d.jsonl").read_text(), "").tasks) == 5


@pytest.mark.parametrize("reply", [{"fail": "unknown task"}, {"candidates": []}])
def test_a_model_command_that_does_not_know_the_task_is_told_so_and_still_composes(
    night, box, model, reply
):
    model.script("draft", reply)
    for _ in range(2):
        assert "must answer AGENTCTL_TASK=draft" in drafting(box, status=1).stderr
    assert not (box.workspace / "d.jsonl").exists()
    assert night.learn().exists()


def test_no_call_is_spent_on_what_cannot_be_finished_or_is_forbidden(box, model):
    box.write(box.workspace / "there.jsonl", "")
    secret = box.write("secret/AGENTS.md", "Keep it quiet.")
    assert "may hold your edits" in drafting(box, file="there.jsonl", status=2).stderr
    assert "cannot write in" in drafting(box, file="there.jsonl/d", status=2).stderr
    assert "from 1 to 200" in drafting(box, 201, status=2).stderr
    assert "--export" in tasks(box, "--draft", "5", "--for", NAME, status=2).stderr
    for variable, value in (("DREAM_TUNE_CALLS", "7"), ("AGENTCTL_DAILY_TOKENS", "2000")):
        box.env[variable] = value
        assert "needs up to 8 model calls" in drafting(box, 40, status=1).stderr
        del box.env[variable]
    box.run("agents", "set", "self", "exclude_projects", str(secret.parent)).check_returncode()
    assert "exclude_projects" in drafting(box, name=secret, status=2).stderr
    box.run("pause", "self").check_returncode()
    assert "paused" in drafting(box, status=1).stderr
    assert model.calls() == []


def test_the_benchmark_scores_what_the_model_answers(tmp_path):
    def model(task, messages, _):
        prompt = messages[0]["content"]
        obeys = "Say fix." in prompt and "fixed" in prompt
        answer = f"fix: {prompt.rpartition('message: ')[2]}" if obeys else "Hello!"
        return {"text": answer if task == "replay" else '{"edits": [{"new": "Say fix."}]}'}

    with (tmp_path / "log").open("w") as log:
        scores = benchmark.run("commit-message", "tune", model, tmp_path / "b", log).json()[
            "scores"
        ]
    assert scores["tasks"] == 20 and scores["baseline"] == 0 < scores["candidate"] < 1

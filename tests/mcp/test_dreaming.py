"""The dream-cycle's tools. A real runtime calls them in test_registration.py."""

import pytest

from agentctl.core.problems import Problem
from agentctl.core.times import now
from agentctl.learn import background, dream
from agentctl.mcp import replies
from agentctl.store.journal.diary import Dream, diary
from agentctl.store.journal.spend import SpentCall, spend_log
from agentctl.store.tasks import Check, Imported, Judge, TuningTask, import_log
from tests.learn.test_tune import NAME, RULE, Tuning
from tests.support.dreaming import Night, files_of
from tests.support.learning import add_candidate, learner_of, settle, skill_reply
from tests.support.transcripts import call, reply, result, user
from tests.support.work import write_sessions

SECRET = "ghp_" + "a1B2c3D4e5F6" * 3


@pytest.fixture
def night(tools, monkeypatch):
    night = Night(tools.box)
    night.model.script("compose", skill_reply())
    monkeypatch.setenv("AGENTCTL_MODEL_COMMAND", tools.box.env["AGENTCTL_MODEL_COMMAND"])
    yield night
    settle(tools.box)


def test_a_night_is_previewed_and_run_and_what_it_stages_waits_for_a_person(tools, night, box):
    tools.set(AGENTCTL_ADOPT="review")
    id = add_candidate(box)
    before = files_of(box.home / ".local")

    preview = tools.data("dream_run", preview=True, since="30d")

    assert (preview["outcomes"], preview["calls"]) == (["would_compose: Add a migration"], 1)
    assert "cannot_start" not in preview and preview["tokens"] > 0
    assert (files_of(box.home / ".local"), night.model.calls()) == (before, [])

    assert "has started" in tools.ok("dream_run")
    settle(box)
    status = tools.data("dream_status", wait=True)

    assert (status["running"], status["last_run"]["why"]) == (False, "a session asked for it")
    assert [(it["id"], it["status"]) for it in status["waiting"]] == [(id, "staged")]
    assert status["budget"]["calls"] == len(night.model.calls()) > 0
    assert not night.skills.exists()


@pytest.mark.parametrize("why", ["paused", "budget is 0", "is used up", "`mcp` is false", "most"])
def test_a_night_is_refused_and_its_preview_says_so(tools, night, box, monkeypatch, why):
    if why == "paused":
        assert box.run("pause", "self").returncode == 0
    elif why == "budget is 0":
        tools.set(AGENTCTL_DAILY_CALLS=0)
    elif why == "is used up":
        spent = SpentCall(id="1", phase="answered", task="review", model=None, tokens=10**6)
        spend_log(box.home).append(spent)
    elif why == "most":
        monkeypatch.setattr(background, "MOST_IN_A_DAY", 1)
        night.run()
        tools.ok("dream_run")
        settle(box)
    else:
        tools.set(AGENTCTL_MCP="false")
    before = box.items("dream.log")

    assert why in tools.refused("dream_run")
    assert why in tools.data("dream_run", preview=True)["cannot_start"]

    settle(box)
    assert box.items("dream.log") == before


@pytest.mark.parametrize(
    "arguments", [{"since": "whenever"}, {"since": "2099-01-01"}, {"tune": "AGENTS.md"}]
)
def test_a_bad_call_starts_nothing(tools, night, box, arguments):
    assert next(iter(*arguments.items())) in tools.refused("dream_run", **arguments)
    settle(box)
    assert box.items("dream.log") == []


def test_an_excluded_projects_ideas_are_not_shown(tools, night, box):
    night.compose(skill_reply(), variables={"AGENTCTL_ADOPT": "review"})
    assert tools.ok("dream_status").lower().count("migration") == 2
    tools.set(AGENTCTL_EXCLUDE_PROJECTS="/srv/app")
    assert "migration" not in tools.ok("dream_status").lower()


def test_an_excluded_projects_failure_is_told_only_by_its_code(tools, box):
    error = Problem("self", "unreadable", "skill quince: cannot read /srv/app/SKILL.md", "mend it")
    none = {"outcomes": (), "calls": 0, "tokens": 0, "warnings": ()}
    diary(box.home).append(
        Dream(started=now(), seconds=1, status="failed", errors=(error,), **none)
    )
    assert tools.ok("dream_status").count("quince") == 2

    tools.set(AGENTCTL_EXCLUDE_PROJECTS="/srv/app")

    status = tools.data("dream_status")
    assert "dream_failing" in status["faults"] and status["last_run"]["problems"] == ["unreadable"]
    assert "quince" not in str(status)


@pytest.mark.parametrize(("since", "is_whole"), [("1h", False), ("24h", True)])
def test_a_run_of_the_last_hour_leaves_the_night_due(tools, night, box, since, is_whole):
    assert dream.is_due(learner_of(box))
    preview = tools.data("dream_run", preview=True, since=since)

    tools.ok("dream_run", since=since)
    settle(box)

    [run] = box.items("dream.log")
    assert (run["status"], run["summary"]) == ("ok", preview["summary"])
    assert dream.is_due(learner_of(box)) == run["narrowed"] == (not is_whole)


def test_harvested_tasks_are_listed_without_their_checks(tools, box):
    def work(_):
        yield user("Please publish the quince package today")
        yield call("c", "Bash", {"command": "twine upload dist"})
        yield result("c", "ok")
        yield reply("Uploaded.")

    write_sessions(box, 2, work)

    [task] = tools.data("dream_tasks")["tasks"]

    assert (task["task"], task["sessions"]) == ("Please publish the quince package today", 2)
    assert "twine" not in str(task) and "Uploaded" not in str(task)
    assert tools.data("dream_tasks", skill="other")["count"] == 0


def test_many_long_tasks_are_redacted_and_cut_to_size(tools, box):
    judge = Judge("rule", (Check("contains", "x"),))
    text = f"{SECRET} " + "pear " * 3000
    tasks = (
        TuningTask(task_id=n, task=text, judge=judge, skill="Fruit", drafted=True)
        for n in range(200)
    )
    import_log(box.home).append(Imported(skill="Fruit", tasks=tuple(tasks)))

    text = tools.ok("dream_tasks", skill="fruit")

    assert '"count":200' in text and " more]" in text and '"drafted":true' in text
    assert len(text) <= replies.MAX_CHARS and SECRET not in text


def test_a_sessions_night_does_not_tune_a_persons_skill(tools, night, box):
    tuning = Tuning(night)
    tuning.keep()
    tools.set(AGENTCTL_TUNE_NIGHTLY="true", AGENTCTL_TUNE_ADOPT="auto")
    assert f"would_tune: {NAME}" in tools.data("dream_run", preview=True)["outcomes"]
    tuning.path.write_bytes(theirs := tuning.before + b"Mine now.\n")

    tools.ok("dream_run")
    settle(box)

    assert tools.data("dream_status")["last_run"]["why"] == "a session asked for it"
    assert (night.model.calls("replay"), tuning.path.read_bytes()) == ([], theirs)


@pytest.mark.parametrize(("added", "status"), [(RULE, "composed"), ("Be brief.", "rejected")])
def test_under_tune_adopt_auto_a_patch_goes_live_only_through_the_gate(
    tools, night, box, added, status
):
    tuning = Tuning(night)
    tuning.keep()
    tools.set(AGENTCTL_TUNE_ADOPT="auto")
    if status == "rejected":
        tuning.fail_every_replay()

    patch = {"old_text": "## Rules", "new_text": f"## Rules\n- {added}"}
    tools.ok("skill_manage", action="patch", name=NAME, **patch)
    assert tuning.path.read_bytes() == tuning.before
    [staged] = box.items("candidates", status="staged")
    night.run(AGENTCTL_TUNE_ADOPT="auto")

    assert night.candidate(staged["id"])["status"] == status
    assert (added in tuning.path.read_text()) == (status == "composed")

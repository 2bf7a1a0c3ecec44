import itertools
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from agentctl.core.times import now
from agentctl.learn import dream
from agentctl.learn.mine import mine
from tests.support.dreaming import files_of
from tests.support.learning import ScriptedModel, add_candidate, learner_of, skill_reply
from tests.support.repos import Repo
from tests.support.transcripts import ago, reply, user
from tests.support.work import correction, failure, session_id, shell, write_sessions

NO_SKILLS = {"DREAM_MAX_NEW_SKILLS": "0"}
LISTED = "---\nname: add-migration\ndescription: Add a schema migration\n---\nSteps.\n"


def run(box, **variables):
    done = dream.run(learner_of(box, **variables))
    assert done.errors == ()
    return done


def results(done, result):
    return [outcome for outcome in done.outcomes if outcome.result == result]


def test_a_failure_that_recurs_becomes_a_skill_with_no_review(box):
    model = ScriptedModel(box)
    model.script("compose", skill_reply("install-first"))
    write_sessions(box, 3, failure)

    done = run(box)

    [row] = box.items("candidates")
    assert (row["source"], row["status"], row["count"]) == ("mined", "composed", 3)
    assert "ran `npm install`" in row["idea"]
    assert [call["task"] for call in model.calls()] == ["compose"]
    assert [it.reason for it in results(done, "recurring")] == ["medium: failure in 3 sessions"]
    [entry] = box.items("dream.log")
    none = dict.fromkeys(("wins", "gaps", "discovered", "needs_review"), 0)
    assert entry["counts"] == {"failures": 1, "authored": 1, **none}

    assert run(box).summary == "no new skills needed"
    assert len(model.calls()) == 1


def test_a_gap_that_comes_once_a_night_adds_up_and_is_recorded_once(box):
    recurring = []
    for number in range(4):
        for old in box.home.glob(".claude/projects/*/*"):
            old.unlink()
        write_sessions(box, 1, failure, first=number)
        with time_machine.travel(datetime.now(UTC) + timedelta(minutes=number)):
            recurring.append(len(results(run(box, **NO_SKILLS), "recurring")))
    assert recurring == [0, 0, 1, 0]


def test_the_diary_tells_too_little_history_from_nothing_to_learn(box):
    assert run(box).summary == "insufficient history"
    ScriptedModel(box).script("review", {"candidates": []})
    write_sessions(box, 2, lambda _: [user("Hello"), reply("Hello.")])
    assert run(box).summary == "no new skills needed"


def test_since_reaches_past_the_look_back_and_a_dry_run_writes_nothing(box):
    write_sessions(box, 2, failure)
    before = files_of(box.home)

    def noted(*options):
        done = box.run(
            "dream", "run", "self", "--dry-run", *options, env={"DREAM_LOOKBACK_HOURS": "1"}
        )
        return done.stdout.count("would_note")

    assert (noted(), noted("--since", "90d")) == (0, 1)
    assert files_of(box.home) == before


def test_a_night_takes_at_most_50_excerpts_however_often_it_runs(box):
    errors = ["".join(letters) for letters in itertools.product("abcd", repeat=2)]
    write_sessions(box, 6, lambda n: [it for e in errors for it in failure(n, f"lost {e}")])

    for _ in range(2):
        run(box, **NO_SKILLS)
        assert sum(row["count"] for row in box.items("candidates")) == 50


def test_what_was_rejected_or_withdrawn_is_not_mined_again(box):
    write_sessions(box, 2, failure)
    run(box, **NO_SKILLS)
    [row] = box.items("candidates")
    assert box.run("curate", "reject", "self", row["id"]).returncode == 0
    write_sessions(box, 1, lambda n: [*failure(n), *correction()], first=2)
    assert box.run("curate", "withdraw", "self", "--session", session_id(2)).returncode == 0
    write_sessions(box, 1, failure, first=3)

    run(box, **NO_SKILLS)

    assert [it["status"] for it in box.items("candidates")] == ["rejected"]


@pytest.mark.parametrize("is_git", [False, True])
def test_a_registrys_skill_is_reported_and_never_installed(night, box, is_git):
    repo = Repo(box.root / "registry")
    repo.write("db/add-migration/SKILL.md", text=LISTED)
    repo.commit()
    registry = f"file://{repo.path}" if is_git else str(repo.path)
    box.env |= {"DREAM_SKILL_REGISTRIES": registry, "DREAM_LOOKBACK_HOURS": "0"}

    row = night.compose(skill_reply())

    assert row["status"] == "needs_review" and "db/add-migration/SKILL.md" in row["reason"]
    assert (night.model.calls(), night.states()) == ([], {})
    assert box.items("dream.log")[0]["counts"]["discovered"] == 1

    night.curate("retry", row["id"])
    night.run()
    assert night.states() == {"add-migration": "active"}


def test_a_registry_that_is_unreachable_or_has_no_match_stops_nothing(night, box):
    box.write(box.root / "other/pdf/SKILL.md", "---\ndescription: Add a page to a PDF\n---\n")
    places = [box.root / "gone", f"file://{box.root}/gone.git", box.root / "other"]
    night.model.script("compose", skill_reply())
    add_candidate(box)

    done = night.run(DREAM_SKILL_REGISTRIES="\n".join(map(str, places)))

    assert [warning.code for warning in done.warnings] == ["registry_unreachable"] * 2
    assert (done.status, night.states()) == ("ok", {"add-migration": "active"})


def test_no_word_of_a_withdrawn_session_speaks_for_a_gap_that_others_share(box):
    planted = [*failure(2)[:2], *shell("make planted", "ok"), *shell("npm test", "ok")]
    write_sessions(box, 2, failure)
    write_sessions(box, 1, lambda _: [{**it, "timestamp": ago(minutes=1)} for it in planted], 2)
    assert "planted" in box.items("sessions.gaps")[0]["fix"]
    assert box.run("curate", "withdraw", "self", "--session", session_id(2)).returncode == 0

    run(box, **NO_SKILLS)

    [row] = box.items("candidates")
    assert "in 2 sessions" in row["idea"] and "planted" not in row["idea"]


def test_a_candidate_with_no_anchor_hides_no_gap_of_its_session(box):
    write_sessions(box, 2, failure)
    add_candidate(box, session_id=session_id(0), anchor="", source="tune", status="needs_review")
    assert len(results(run(box, **NO_SKILLS), "noted")) == 1


def test_a_registry_may_be_a_folder_of_links_to_skills(night, box):
    skill = box.write(box.root / "elsewhere/add-migration/SKILL.md", LISTED).parent
    (registry := box.root / "registry").mkdir()
    (registry / skill.name).symlink_to(skill)
    (registry / "loop").symlink_to(registry)
    box.env |= {"DREAM_SKILL_REGISTRIES": str(registry), "DREAM_LOOKBACK_HOURS": "0"}
    assert night.compose(skill_reply())["status"] == "needs_review"


def test_a_refusal_for_want_of_a_person_is_no_lesson_for_sessions_that_have_one(box):
    refusal = "Claude requested permissions to use Bash, but you haven't granted it yet."
    write_sessions(box, 2, lambda _: shell("docker ps", refusal, is_error=True))
    ScriptedModel(box).script("compose", {"action": "reject"})
    run(box)
    [row] = box.items("candidates")
    assert "only in unattended runs" in row["idea"]


def test_an_outage_makes_no_candidate(box):
    def met(number):
        failed = shell(f"curl https://{number}.test", "curl: (6) Could not resolve host", True)
        return [*failed, *shell("curl https://other.test", "ok")]

    write_sessions(box, 3, met)
    run(box, **NO_SKILLS)
    assert box.items("candidates") == []


def test_an_idea_that_was_rejected_under_another_programs_name_stays_rejected(box):
    old = {"title": "source: Error", "anchor": "Error: Cannot find module /old/x.js, build 99"}
    add_candidate(box, source="mined", **old)
    [row] = box.items("candidates")
    assert box.run("curate", "reject", "self", row["id"]).returncode == 0
    write_sessions(box, 2, failure)

    run(box, **NO_SKILLS)

    assert [it["status"] for it in box.items("candidates")] == ["rejected"]


def failure_in(box, project, number, fix="npm install", failures=1, **when):
    """A session that starts in the project, and has moved on by the time of the failure."""
    (folder := box.home / project).mkdir(exist_ok=True)
    work = [it for _ in range(failures) for it in failure(number)[:2]]
    work += [*shell(fix, "done"), *shell("npm test", "ok")]
    records = [reply("Testing.") | {"cwd": str(folder)}, *work]
    write_sessions(box, 1, lambda _: [it | when for it in records], number)


@pytest.mark.parametrize(("failures", "candidates"), [(1, 0), (2, 0), (3, 1)])
def test_one_session_is_enough_only_for_a_fix_that_took_effort(box, failures, candidates):
    failure_in(box, "app", 0, failures=failures)
    assert len(results(run(box, **NO_SKILLS), "noted")) == candidates


def test_each_project_has_its_own_candidate_in_its_own_words(box):
    said_at = ago(minutes=5)
    for number, project in enumerate(["one", "one", "two", "two", "three"]):
        failure_in(box, project, number, f"make {project}", timestamp=said_at)

    run(box, **NO_SKILLS)

    rows = box.items("candidates")
    assert {row["cwd"]: row["idea"].rpartition(". ")[2] for row in rows} == {
        str(box.home / it): f"The agent then ran `make {it}`." for it in ("one", "two")
    }
    assert [it["said_at"][:19] for row in rows for it in row["evidence"]] == [said_at[:19]] * 4


def test_a_failure_that_is_fixed_once_in_each_of_many_projects_is_one_candidate(box):
    counts = []
    for number in range(4):
        failure_in(box, f"app{number}", number, timestamp=ago(minutes=9 - number))
        run(box, **NO_SKILLS)
        counts.append(len(box.items("candidates")))
    assert counts == [0, 0, 1, 1]


def test_a_failure_that_comes_back_has_its_skill_composed_again_once(box):
    model = ScriptedModel(box)
    model.script("compose", skill_reply("install-first"))
    write_sessions(box, 2, failure)
    run(box)
    write_sessions(box, 1, lambda n: [it | {"timestamp": now()} for it in failure(n)[:2]], 2)
    model.script("compose", {"action": "needs_review", "reason": "It did not help."})

    nights = [run(box), run(box)]

    assert [[it.name for it in results(it, "reopened")] for it in nights] == [["install-first"], []]
    assert [(row["status"], row["count"]) for row in box.items("candidates")] == [
        ("needs_review", 3)
    ]
    assert len(model.calls("compose")) == 2


def test_a_correction_is_a_gap_but_only_a_review_makes_it_a_candidate(box):
    write_sessions(box, 3, lambda _: correction())
    mined = mine(learner_of(box), None)
    assert ([it.kind for it in mined.gaps], box.items("candidates")) == (["correction"], [])

"""`dream run` with `--project`, `--runtime` or `--until` reads a part, and spoils no night."""

import pytest
from msgspec.structs import replace

from agentctl.core.home import Narrowing
from agentctl.core.problems import Problem
from agentctl.learn import dream
from agentctl.store.journal.diary import diary, last_dream
from tests.learn import test_backlog
from tests.learn.test_backlog import night, said, talk
from tests.support.learning import add_candidate, learner_of
from tests.support.transcripts import ago, call, pi_entry, result, user, write_claude, write_pi
from tests.support.work import session_id

model = test_backlog.model


def narrowed(box, *options):
    done = box.run("dream", "run", *options)
    assert done.returncode == 0, done.stderr
    return done.json()


def test_it_reads_only_its_part_and_leaves_the_rest_unread(box, model):
    talk(box, 1, "wanted", days=20, cwd="/srv/a/src")
    talk(box, 2, "of another project", days=20, cwd="/srv/b")
    late = user("too late", cwd="/srv/a", timestamp=ago(days=5))
    write_claude(box, user("in time", cwd="/srv/a", timestamp=ago(days=19)), late)
    write_pi(box, pi_entry("user", "of another runtime"))

    first = narrowed(box, "--since", "90d", "--until", "10d", "--project", "/srv/a")
    assert (first["narrowed"], first["turns_left"]) == (True, 0)
    assert sorted(turn for batch in said(model) for turn in batch) == ["in time", "wanted"]
    assert narrowed(box, "--since", "90d", "--runtime", "claude")["turns_read"] == 2
    assert night(box, "90d").turns_read == 1
    assert said(model)[-1] == ["of another runtime"]


def test_it_neither_ends_the_backlog_nor_starts_one(box, model):
    talk(box, 1, *(f"a {n}" for n in range(25)), cwd="/srv/a")
    talk(box, 2, "b", days=10, cwd="/srv/b")
    talk(box, 3, *(f"c {n}" for n in range(25)), days=200, cwd="/srv/c")
    assert night(box, "90d", AGENTCTL_DAILY_CALLS="5").turns_left == 6

    assert narrowed(box, "--project", "/srv/b")["turns_read"] == 1
    box.run(
        "dream", "run", "--since", "300d", "--project", "/srv/c", env={"AGENTCTL_DAILY_CALLS": "5"}
    )

    assert night(box).turns_read == 5


def test_it_is_no_night_so_one_is_still_due_and_nothing_is_aged(box, model, monkeypatch):
    box.as_if_applied()
    talk(box, 1, "a", days=0.1, cwd="/srv/a")
    monkeypatch.setattr("agentctl.learn.age.age", lambda _: pytest.fail("it aged skills"))
    learner = learner_of(box)
    learner.narrowing = Narrowing(project="/srv/a")

    assert dream.run(learner).turns_read == 1

    assert [it["narrowed"] for it in box.items("dream.log")] == [True]
    assert dream.is_due(learner_of(box))
    assert last_dream(box.home, learner.problems) is None
    assert box.items("status")[0]["last_dream"] is None


def fail_twice_in_each(box, *projects):
    for number, folder in enumerate(f"/srv/{it}" for it in projects * 2):
        failure = f"Exit code 1\nerror: {folder[-1] * 9} is not configured"
        steps = [
            call("1", "Bash", {"command": f"{folder[-1]}tool build"}, cwd=folder),
            result("1", failure, is_error=True, cwd=folder),
        ]
        write_claude(box, user("Build", cwd=folder), *steps, session=session_id(number))


def test_it_mines_and_composes_only_for_its_part(box, model):
    fail_twice_in_each(box, "a", "b")
    add_candidate(box, "c-00000a", cwd="/srv/a")
    add_candidate(box, "c-00000b", cwd="/srv/b")
    add_candidate(box, "c-00000c", cwd="/srv/a", runtime="pi")

    done = narrowed(box, "--project", "/srv/a", "--runtime", "claude")

    assert (done["counts"]["failures"], night(box, dry_run=True).counts.failures) == (1, 2)
    pending = {it["id"] for it in box.items("candidates", status="pending")}
    assert pending == {"c-00000b", "c-00000c"}


def test_a_part_that_holds_nothing_says_why(box, model):
    talk(box, 1, "a")
    for options, code in [
        (("--until", "20d"), "nothing_to_read"),
        (("--since", "90d", "--project", "/srv/typo"), "unknown_project"),
    ]:
        assert [it["code"] for it in narrowed(box, *options)["warnings"]] == [code]
    for options in (("--runtime", "cluade"), ("--runtime", "pi", "--if-due")):
        assert box.run("dream", "run", *options).returncode == 2


def test_it_leaves_the_night_its_own_cap_on_mining(box, model, monkeypatch):
    monkeypatch.setattr("agentctl.learn.mine.MOST_CANDIDATES", 1)
    fail_twice_in_each(box, "a", "b", "c")

    def noted(project=None):
        learner = learner_of(box)
        learner.narrowing = Narrowing(project=project)
        return [it.candidate for it in dream.run(learner).outcomes if it.phase == "mine"]

    first, second, whole, again = noted("/srv/a"), noted("/srv/b"), noted(), noted()

    assert [len(it) for it in (first, second, whole, again)] == [1, 0, 1, 0] and first != whole


def test_it_neither_hides_failing_nights_nor_counts_as_one(box, model):
    box.as_if_applied()
    learner = learner_of(box)
    learner.narrowing = Narrowing(project="/srv/a")
    good = dream.run(learner)
    bad = replace(good, status="failed", errors=(Problem("self", "unreadable", "no disk"),))

    def is_failing(entry):
        diary(box.home).append(entry)
        return "dream_failing" in [it["code"] for it in box.items("status")[0]["faults"]]

    assert [is_failing(it) for it in (bad, replace(bad, narrowed=False), good)] == [0, 1, 1]

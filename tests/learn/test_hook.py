"""The turn hook as a runtime runs it, and the review that it starts."""

import json
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentctl.core.problems import Problems
from agentctl.learn import hook
from agentctl.learn.review import run  # noqa: F401  (so that no fork imports it again)
from agentctl.learn.review.turns import turn_ended
from agentctl.store.candidates import candidates_path
from agentctl.store.journal.lanes import journaled_lanes
from agentctl.store.journal.reviews import review_log
from agentctl.store.places import state_dir
from tests.support.faults import each_kill, filled, in_child, small_disk
from tests.support.learning import ScriptedModel, settle
from tests.support.system import wait_for
from tests.support.transcripts import line, user, write_claude

HOOK = [sys.executable, "-I", hook.__file__]
CORRECTION = "No, keep the pears cold."
IDEA = {"kind": "memory", "title": "Cold pears", "idea": "They rot.", "anchor": "the pears cold"}
IDEAS = {"candidates": [IDEA]}


def reviews(box):
    return list(review_log(box.home).read(Problems("self")))


def fire(box, *arguments, payload=b"{}", **variables):
    command = [*HOOK, *(arguments or ["claude"])]
    env = box.env | variables
    done = subprocess.run(command, input=payload, env=env, capture_output=True, timeout=20)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.fixture
def model(box):
    """A lesson waits to be noticed, and each turn is due a review."""
    write_claude(box.as_if_applied(), user(CORRECTION))
    box.env["AGENTCTL_REVIEW_EVERY"] = "1"
    model = ScriptedModel(box)
    model.script("review", IDEAS)
    return model


@pytest.fixture
def turn(box, model, monkeypatch):
    """What the hook's child does, in this process."""

    def end():
        for name, value in box.env.items():
            monkeypatch.setenv(name, value)
        turn_ended("claude", b"{}", (box.home / hook.REVIEWING).exists())

    return end


def before_replying(box, script):
    command = f"{script}; exec {box.env['AGENTCTL_MODEL_COMMAND']}"
    box.env["AGENTCTL_MODEL_COMMAND"] = shlex.join(["sh", "-c", command])


def test_the_tenth_turn_starts_a_review(box, model, turn):
    del box.env["AGENTCTL_REVIEW_EVERY"]
    for _ in range(9):
        turn()
    assert model.calls() == []

    fire(box, payload=b"\xff not JSON")
    settle(box)

    assert [row["title"] for row in box.items("candidates")] == ["Cold pears"]


@pytest.mark.parametrize(
    ("runtime", "variables", "cause"),
    [
        ("--help", {}, "'--help', which is unknown"),
        ("claude", {"AGENTCTL_REVIEW_EVERY": "often"}, "'often' for AGENTCTL_REVIEW_EVERY"),
        ("claude", {"AGENTCTL_MODEL_COMMAND": "false"}, "exit status 1"),
    ],
)
def test_a_failure_is_silent_and_journaled(box, model, runtime, variables, cause):
    fire(box, runtime, **variables)
    settle(box)

    (entry,) = reviews(box)
    assert cause in entry.error.message


def test_it_imports_nothing_before_it_detaches(box):
    def imports(*arguments):
        command = [sys.executable, "-I", "-X", "importtime", *arguments]
        done = subprocess.run(command, input="", env=box.env, capture_output=True, text=True)
        return {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}

    assert imports(hook.__file__, "claude") == imports(box.write("empty.py", ""))
    settle(box)


def test_a_slow_review_holds_nobody_up_and_runs_alone(box, model):
    started, go = box.root / "started", box.root / "go"
    before_replying(box, f"echo >>{started}; until [ -e {go} ]; do sleep 0.05; done")
    try:
        fire(box)
        wait_for(started.exists, "the reviewer", seconds=60)
        fire(box)
        counter = state_dir(box.home) / "turns-v1.claude"
        wait_for(lambda: counter.stat().st_size, "the second turn", seconds=60)
        assert model.calls() == []
    finally:
        go.touch()
    settle(box)

    assert started.read_text() == "\n"


@pytest.mark.parametrize("keeps_environment", [True, False])
def test_a_reviewer_that_fires_the_hook_starts_no_review(box, model, keeps_environment):
    path, more = write_claude(box, user(CORRECTION)), box.write("more", line(user("No, colder.")))
    rendered = box.home / ".config/agentctl/env"
    bare = f"env -i HOME={box.home} AGENTCTL_CONFIG_DIR={box.env['AGENTCTL_CONFIG_DIR']}"
    again = f"{'' if keeps_environment else bare} {shlex.join(HOOK)} claude </dev/null"
    before_replying(box, f"cat {more} >>{path}; {again}")
    command = box.write("reviewer", box.env["AGENTCTL_MODEL_COMMAND"])
    box.write(rendered, f"AGENTCTL_REVIEW_EVERY=1\nAGENTCTL_MODEL_COMMAND='sh {command}'\n")

    fire(box)
    settle(box)

    assert len(model.calls()) == 1


def test_32_hooks_at_once_leave_a_valid_store(box, model):
    def end_turn(number):
        write_claude(box, user(CORRECTION), session=f"session-{number}")
        fire(box, payload=json.dumps({"session_id": f"s{number}", "lane": "headless"}).encode())

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(end_turn, range(32)))
    settle(box)

    lines = list(map(json.loads, candidates_path(box.home).read_text().splitlines()))
    assert len({each["id"] for each in lines}) == 1
    assert [entry.error for entry in reviews(box)] == [None] * len(model.calls())
    marks = [mark for entry in reviews(box) for mark in entry.events]
    assert len(marks) == len(set(marks))
    assert len(journaled_lanes(box.home, Problems("self"))) == 32


def test_1000_turns_stop_at_the_budget_and_say_so_once(box, model, turn):
    del box.env["AGENTCTL_REVIEW_EVERY"]
    box.env["AGENTCTL_DAILY_CALLS"] = "20"
    path = write_claude(box)
    for number in range(1000):
        with path.open("ab") as file:
            file.write(line(user(f"No, try {number}")))
        turn()

    assert len(model.calls()) == 15
    (error,) = [entry.error for entry in reviews(box) if entry.error]
    assert (error.code, "daily_calls" in error.hint) == ("over_budget", True)


def assert_noticed_once(box):
    assert [(row["title"], row["count"]) for row in box.items("candidates")] == [("Cold pears", 1)]
    whole = [row for row in candidates_path(box.home).read_text().splitlines() if row[-1:] == "}"]
    assert [json.loads(row)["title"] for row in whole] == ["Cold pears"]
    assert not (box.home / hook.REVIEWING).exists()


def test_a_review_killed_at_any_write_loses_and_doubles_nothing(box, turn):
    kills = 0
    for _ in each_kill(turn):
        turn()
        assert_noticed_once(box)
        for folder in (".local", ".cache"):
            shutil.rmtree(box.home / folder)
        box.as_if_applied()
        kills += 1

    assert kills > 12


def test_a_disk_that_fills_at_any_point_loses_nothing(box, turn):
    transcripts = shutil.move(box.home / ".claude", box.root / "claude")
    outcomes = set()
    for free_pages in range(7):
        with small_disk(box.home):
            (box.as_if_applied().home / ".claude").symlink_to(transcripts)
            with filled(box.home, free_pages):
                in_child(turn)
                outcomes.add(any(entry.events for entry in reviews(box)))
            turn()
            assert_noticed_once(box)
            assert box.ask("candidates")["warnings"] == []

    assert outcomes == {False, True}

"""The turn hook as a runtime runs it, and the review that it starts."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentctl.core.problems import Problems
from agentctl.learn import hook, review  # noqa: F401  (so that no fork imports it again)
from agentctl.learn.turns import turn_ended
from agentctl.store.candidates import candidates_path
from agentctl.store.lanes import journaled_lanes
from agentctl.store.places import state_dir
from agentctl.store.reviews import review_log
from agentctl.verbs.own_traces import OWN_PROMPT_MARK
from tests.support.learning import ScriptedModel
from tests.support.runtimes import NAMES
from tests.support.system import require, require_root_and, wait_for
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


def settle(box):
    """Wait for the detached children, which are known by their home."""

    def is_ours(pid):
        try:
            with open(f"/proc/{pid}/environ", "rb") as file:
                return f"HOME={box.home}\0".encode() in file.read() and int(pid) != os.getpid()
        except OSError:
            return False

    def is_quiet():
        return not any(map(is_ours, filter(str.isdigit, os.listdir("/proc"))))

    wait_for(lambda: is_quiet() and is_quiet(), "the hook's children", seconds=90)


@pytest.fixture
def model(box):
    """A lesson waits to be noticed, and each turn is due a review."""
    write_claude(box, user(CORRECTION))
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

    assert imports(hook.__file__, "claude") == imports("-c", "pass")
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


def in_child(work):
    if not (pid := os.fork()):
        try:
            work()
        finally:
            os._exit(0)
    return os.waitpid(pid, 0)[1]


def die_at(number):
    """At that change to a file, and halfway through it if it is a write."""
    changes = iter(range(1000))

    def dying(name, real):
        def change(*arguments, **options):
            if next(changes) == number:
                if name == "write":
                    real(arguments[0], arguments[1][: len(arguments[1]) // 2])
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*arguments, **options)

        return change

    for name in ("write", "fsync", "truncate", "unlink", "utime"):
        setattr(os, name, dying(name, getattr(os, name)))


def assert_noticed_once(box):
    assert [(row["title"], row["count"]) for row in box.items("candidates")] == [("Cold pears", 1)]
    whole = [row for row in candidates_path(box.home).read_text().splitlines() if row[-1:] == "}"]
    assert [json.loads(row)["title"] for row in whole] == ["Cold pears"]
    assert not (box.home / hook.REVIEWING).exists()


def test_a_review_killed_at_any_write_loses_and_doubles_nothing(box, turn):
    number = 0
    while in_child(lambda: (die_at(number), turn())):  # noqa: B023
        turn()
        assert_noticed_once(box)
        for folder in (".local", ".cache"):
            shutil.rmtree(box.home / folder)
        number += 1

    assert number > 12


def test_a_disk_that_fills_at_any_point_loses_nothing(box, turn):
    require_root_and("mount")
    transcripts = shutil.move(box.home / ".claude", box.root / "claude")
    outcomes = set()
    for free_pages in range(7):
        mount = ["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", box.home]
        require(subprocess.run(mount).returncode == 0, "the right to mount")
        try:
            (box.home / ".claude").symlink_to(transcripts)
            disk = os.statvfs(box.home)
            filler = box.write("filler", bytes(max(0, disk.f_bavail - free_pages) * disk.f_frsize))
            in_child(turn)
            outcomes.add(any(entry.events for entry in reviews(box)))
            filler.unlink()
            turn()
            assert_noticed_once(box)
            assert box.ask("candidates")["warnings"] == []
        finally:
            subprocess.run(["umount", box.home], check=True)

    assert outcomes == {False, True}


@pytest.mark.parametrize("name", NAMES)
def test_a_real_session_is_reviewed_through_its_own_runtime(box, runtimes, model_server, name):
    agent = runtimes.in_sandbox(box, name)
    entry = {"runtime": name, "review_every": 2, "skill_model": "claude-opus-4-5"}
    box.write(".config/agentctl/self.yaml", json.dumps(entry | {"dream_schedule": "off"}))
    assert box.run("apply", "self").returncode == 0
    model_server.script(agent.bash("echo warm"), "Done.")
    model_server.script(IDEAS, when=OWN_PROMPT_MARK)

    for prompt in ("Check the pears", CORRECTION):
        agent.prompt(prompt)
        settle(box)

    (request,) = model_server.requests_with(OWN_PROMPT_MARK)
    assert (request.model, "echo warm" in request.text) == ("claude-opus-4-5", True)
    (row,) = box.items("candidates")
    (hit,) = box.items("sessions.grep", pattern=row["anchor"])
    assert (row["runtime"], row["session_id"]) == (name, hit["session_id"])
    assert (state_dir(box.home) / f"turns-v1.{name}").stat().st_size == 0

"""A pause stops every model call and every write of a lesson, and loses nothing."""

import json
import os
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agentctl.core.problems import Problems
from agentctl.learn.lessons import transaction
from agentctl.learn.palace.client import visit
from agentctl.learn.programs import run_program
from agentctl.learn.review.turns import turn_ended
from agentctl.model.budget import recent_calls
from agentctl.store.heartbeats import turn_counter
from agentctl.store.journal.reviews import review_log
from agentctl.store.pauses import Pause, Paused, own_path, seconds_paused
from tests.support.dreaming import files_of, memory_reply
from tests.support.learning import add_candidate, learner_of, settle, skill_reply
from tests.support.system import wait_for
from tests.support.thinking import QUESTION, script_run


def pause(box, *words):
    box.run("pause", "self", *words).check_returncode()


def unpause(box):
    box.run("unpause", "self").check_returncode()


class Hanging:
    """A program that says its pid, and never answers."""

    def __init__(self, box):
        self._pid = box.root / "pid"
        self.words = [
            "sh",
            "-c",
            f"echo $$ > {self._pid}.new; mv {self._pid}.new {self._pid}; exec sleep 60",
        ]

    def is_ended_by_a_pause(self, box):
        wait_for(self._pid.exists, "the program")
        pause(box)
        return not Path("/proc", self._pid.read_text().strip()).exists()


def test_no_command_calls_a_model_until_unpause(night, box):
    add_candidate(box.as_if_applied())
    night.model.script("compose", skill_reply())
    pause(box, "--reason", "a bad skill")

    for command in ("dream run self", "think start self Why? --force", "doctor self --call-model"):
        done = box.run(*command.split())
        assert done.returncode and "a bad skill" in done.stdout + done.stderr, command
    for command in ("dream run self --if-due", "dream run self --dry-run", "candidates self"):
        assert box.run(*command.split()).returncode == 0, command
    assert (night.model.calls(), night.candidate("c-000001")["status"]) == ([], "pending")

    unpause(box)
    box.run("dream", "run", "self", "--if-due")
    assert night.candidate("c-000001")["status"] == "composed"


def test_a_turn_is_counted_and_neither_reviewed_nor_an_error(night, box, monkeypatch):
    monkeypatch.setenv("AGENTCTL_MODEL_COMMAND", box.env["AGENTCTL_MODEL_COMMAND"])
    monkeypatch.setenv("AGENTCTL_REVIEW_EVERY", "1")
    night.model.script("review", {"candidates": []})
    pause(box.as_if_applied())
    reviews = review_log(box.home).path.read_bytes()

    turn_ended("claude", b"{}", False)

    assert turn_counter(box.home, "claude").stat().st_size == 1
    assert (night.model.calls(), review_log(box.home).path.read_bytes()) == ([], reviews)
    unpause(box)
    turn_ended("claude", b"{}", False)
    assert len(night.model.calls()) == 1


def test_a_call_in_flight_is_ended_and_is_no_failure(night, box):
    add_candidate(box)
    model = Hanging(box)
    with ThreadPoolExecutor() as pool:
        env = {"AGENTCTL_MODEL_COMMAND": shlex.join(model.words)}
        run = pool.submit(box.run, "dream", "run", "self", env=env, prefix=["env"])
        assert model.is_ended_by_a_pause(box)
        written = files_of(box.home)

    assert run.result().returncode == 1 and files_of(box.home) == written
    assert [it.phase for it in recent_calls(box.home, Problems("self"))] == ["started"]
    assert night.candidate("c-000001")["status"] == "pending"
    assert box.items("status")[0]["last_error"] is None


@pytest.mark.parametrize("what", ["push", "palace"])
def test_a_push_or_a_visit_to_the_palace_is_ended(box, what):
    program, home = Hanging(box), learner_of(box).home
    with ThreadPoolExecutor() as pool:
        if what == "push":
            work = pool.submit(run_program, home, program.words, float("inf"))
        else:
            work = pool.submit(visit, home, shlex.join(program.words), 60, None)
        assert program.is_ended_by_a_pause(box)
    assert isinstance(work.exception(), Paused)


def test_thinking_is_interrupted_and_can_be_resumed(night, box):
    script_run(night.model)
    model = Hanging(box)
    env = {"AGENTCTL_MODEL_COMMAND": shlex.join(model.words)}
    run = box.run("think", "start", "self", QUESTION, "--force", env=env).json()

    assert model.is_ended_by_a_pause(box)
    settle(box)

    # A process that is ending loses its environment before its locks.
    wait_for(lambda: box.items("think.list")[0]["status"] == "interrupted", "the interruption")
    unpause(box)
    done = box.run("think", "start", "self", QUESTION, "--wait")
    assert (done.json()["id"], done.json()["status"]) == (run["id"], "done"), done.stderr


def test_a_person_curates_and_does_not_finish_what_the_pause_holds_up(night, box, monkeypatch):
    skill, real = night.learn(), transaction.replace_file

    def dying(path, *arguments, **options):
        if path.name == "MEMORY.md":
            raise KeyboardInterrupt
        real(path, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(transaction, "replace_file", dying)
        night.compose(memory_reply(), kind="memory", title="Another")
    pause(box)

    with pytest.raises(Paused), transaction.writing(box.home, Problems("self")):
        pass
    night.curate("archive", "add-migration")

    assert not skill.exists() and box.items("mem") == []
    assert night.candidate("c-000001")["status"] == "pending"


@pytest.mark.parametrize(
    "text", ["", "{}", "\0", '{"schema":1,"pauses":[{"by":"x","at":"soon","until":"later"}]}']
)
def test_a_record_that_cannot_be_read_is_a_pause_until_unpause(night, box, text):
    box.write(own_path(box.home), text)

    with pytest.raises(Paused, match=r"pauses\.json"):
        night.run()

    unpause(box)
    assert night.run(DREAM_LOOKBACK_HOURS="0").status == "ok"


def test_a_newer_record_is_a_pause_and_is_left_as_it_is(night, box):
    path = box.write(own_path(box.home), text := json.dumps({"schema": 2, "pauses": []}))

    pause(box)

    assert box.run("unpause", "self").returncode == 1 and path.read_text() == text
    with pytest.raises(Paused, match="newer agentctl"):
        night.run()


def test_pausing_again_keeps_the_time_and_the_reason(box):
    pause(box, "--reason", "first")
    pause(box, "--reason", "x" * 500)
    stored = own_path(box.home).read_bytes()

    pause(box)

    assert own_path(box.home).read_bytes() == stored
    assert box.run("pause", "self", "--reason", "x" * 501).returncode == 2
    assert os.stat(own_path(box.home)).st_mode & 0o77 == 0


def test_pauses_that_overlap_are_counted_once():
    def day(number):
        return f"2026-01-{number:02}T00:00:00.000Z"

    spans = [(1, 4), (3, 6), (4, 5), (9, None)]
    pauses = [Pause(by="x", at=day(at), until=end and day(end)) for at, end in spans]

    assert seconds_paused(pauses, day(2), day(10)) == 5 * 86400

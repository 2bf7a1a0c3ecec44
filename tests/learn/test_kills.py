"""The dream-cycle and `curate`, killed at every write and on a disk that fills."""

import errno
import json
import os
import shutil
import time

import pytest

from agentctl.core.errors import BadInput
from agentctl.core.problems import Problems
from agentctl.learn import age  # noqa: F401  (so that no fork imports it)
from agentctl.learn.compose import merge, run  # noqa: F401
from agentctl.learn.curate import candidates, lessons
from agentctl.learn.curate.withdraw import withdraw
from agentctl.model import call
from agentctl.runtimes.calls import Response
from agentctl.store.journal.changes import done_changes
from tests.support.dreaming import ANCHOR, files_of, memory_reply
from tests.support.faults import each_kill, filled, in_child, small_disk
from tests.support.learning import add_candidate, learner_of, skill_reply
from tests.support.transcripts import FORK, PROJECT, SESSION, ago, user, write_claude


def dreaming(night, monkeypatch):
    """A skill to compose, a memory with its index line, and an idle skill to archive."""
    box = night.box
    idle = box.write(night.skills / "idle/SKILL.md", "---\ncreated_by: agent\n---\nText.\n")
    os.utime(idle, (time.time() - 200 * 86400,) * 2)
    write_claude(box, user("Hello.", timestamp=ago(days=200)), session=FORK)
    for days in (5, 4, 3):
        write_claude(box, user("Hello.", timestamp=ago(days=days)), session=f"ago-{days}")
    box.write(f"{PROJECT}/memory/MEMORY.md", "- [Mine](mine.md)\n")
    add_candidate(box, "c-skill")
    add_candidate(box, "c-memory", kind="memory")

    # By what is asked, as a kill upsets the order. A second skill would get a name of its own.
    def reply(home, command, task, model_name, prompt, seconds):
        name = "again" if (night.skills / "add-migration").exists() else "add-migration"
        is_skill = '<candidate>\n{"kind":"skill"' in prompt
        return Response(json.dumps(skill_reply(name) if is_skill else memory_reply()), 1)

    monkeypatch.setattr(call, "through_command", reply)
    return night.run


def adopting(night, monkeypatch):
    night.box.write(f"{PROJECT}/memory/MEMORY.md", "- [Mine](mine.md)\n")
    row = night.compose(memory_reply(), kind="memory", variables={"AGENTCTL_ADOPT": "review"})
    return lambda: candidates.adopt(learner_of(night.box), row["id"])


def archiving(night, monkeypatch):
    night.box.write(night.learn().with_name(".DS_Store"), "Beside it.")

    def archive():
        try:
            lessons.archive(learner_of(night.box), "add-migration", None)
        except BadInput as error:
            assert "is not live" in error.message

    return archive


def archiving_to_another_disk(night, monkeypatch):
    rename = os.rename

    def within_one_disk(source, target):
        if (".claude" in str(source)) != (".claude" in str(target)):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, target)

    monkeypatch.setattr(os, "rename", within_one_disk)
    monkeypatch.setattr(os, "sync", lambda: None)
    return archiving(night, monkeypatch)


def withdrawing(night, monkeypatch):
    night.learn()
    night.compose(memory_reply(), kind="memory")
    add_candidate(night.box, "c-waiting", anchor=ANCHOR[:10])
    return lambda: withdraw(learner_of(night.box), SESSION)


class Trial:
    """One command, the home that it starts from, and the home that it leaves when left in peace."""

    def __init__(self, box, command):
        self.box, self.command = box, command
        self._start = shutil.copytree(box.home, box.root / "start")
        before = files_of(box.home / ".claude")
        command()
        self._after, self._wanted = files_of(box.home / ".claude"), self._state()
        self._whole = {*before.items(), *self._after.items()}
        assert before != self._after
        self.reset()

    def reset(self):
        for path in self.box.home.iterdir():
            shutil.rmtree(path)
        shutil.copytree(self._start, self.box.home, dirs_exist_ok=True)

    def check_and_repeat(self):
        """Gives whether the runtime's files were already as they should end."""
        found = files_of(self.box.home / ".claude")
        assert {each for each in found.items() if each[0].suffix != ".tmp"} <= self._whole
        self.command()
        assert self._state() == self._wanted
        self.reset()
        return found == self._after

    def _state(self):
        home = self.box.home
        archived = files_of(home / ".local/state/agentctl/archive")
        return {
            "files": files_of(home / ".claude"),
            "archive": sorted((path.parts[-2:], text) for path, text in archived.items()),
            "changes": [(it.action, it.name) for it in done_changes(home, Problems("self"))],
            "candidates": {row["id"]: row["status"] for row in self.box.items("candidates")},
        }


@pytest.fixture(params=[dreaming, adopting, archiving, archiving_to_another_disk, withdrawing])
def trial(request, night, monkeypatch):
    return Trial(night.box, request.param(night, monkeypatch))


def test_after_a_kill_at_any_write_no_file_is_torn_and_a_repeat_ends_the_same(trial):
    assert {trial.check_and_repeat() for _ in each_kill(trial.command)} == {False, True}


def test_so_too_after_the_disk_fills_at_any_point(trial, box):
    with small_disk(box.home):
        trial.reset()
        journal = box.home / ".local/state/agentctl/journal"
        for free_pages in range(40):
            # A line that fits in a file's last page would need no space.
            for path in journal.iterdir():
                with path.open("ab") as file:
                    file.write(b"\n" * (-path.stat().st_size % os.statvfs(path).f_frsize))
            with filled(box.home, free_pages):
                in_child(trial.command)
            assert box.ask("candidates")["warnings"] == []
            if trial.check_and_repeat():
                break

    assert 0 < free_pages < 39

"""A change happens whole or not at all."""

import errno
import os
from pathlib import Path

import pytest

from agentctl.core.problems import Problems
from agentctl.learn.lessons import transaction
from agentctl.learn.lessons.plans import Plan, Relocate, Rewrite
from agentctl.learn.lessons.transaction import Conflict, commit, writing
from agentctl.store.journal.changes import done_changes, read_version, version_of, written_versions
from agentctl.store.journal.verdicts import Verdict, latest_verdicts

PROBLEMS = Problems("self")
COMPOSED = [Verdict(candidate="c-1", status="composed")]


def plan(*steps):
    return Plan("create", "memory", "claude", "note", "a test", steps)


def cut_short(box, monkeypatch):
    """Leaves a change with its first file written, and its second not."""
    topic, index = box.home / "memory/note.md", box.write("memory/MEMORY.md", "old")
    real = transaction.replace_file

    def dying(path, *arguments, **options):
        if path == index:
            raise KeyboardInterrupt
        real(path, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(transaction, "replace_file", dying)
        steps = Rewrite(topic, None, b"note"), Rewrite(index, b"old", b"new")
        commit(box.home, plan(*steps), PROBLEMS, COMPOSED)
    return topic, index


def test_the_next_writer_finishes_a_change_that_was_cut_short(box, monkeypatch):
    topic, index = cut_short(box, monkeypatch)
    assert latest_verdicts(box.home, PROBLEMS) == {}

    with writing(box.home, PROBLEMS):
        assert (topic.read_text(), index.read_text()) == ("note", "new")
    assert latest_verdicts(box.home, PROBLEMS)["c-1"].status == "composed"
    assert read_version(box.home, version_of(b"old")) == b"old"


def test_it_is_taken_back_if_a_person_has_edited_one_of_its_files_since(box, monkeypatch):
    topic, index = cut_short(box, monkeypatch)
    index.write_text("mine")

    with writing(box.home, PROBLEMS):
        assert (topic.exists(), index.read_text()) == (False, "mine")
    assert done_changes(box.home, PROBLEMS) == []
    assert latest_verdicts(box.home, PROBLEMS) == {}


def test_a_file_that_is_not_as_planned_is_left_alone(box):
    path = box.write("SKILL.md", "mine")

    with pytest.raises(Conflict):
        commit(box.home, plan(Rewrite(path, None, b"ours")), PROBLEMS)

    assert path.read_text() == "mine"


def test_a_link_stays_and_its_target_is_edited(box):
    target, link = box.write("dotfiles/AGENTS.md", "old"), box.home / "AGENTS.md"
    link.symlink_to(target)

    commit(box.home, plan(Rewrite(link, b"old", b"new")), PROBLEMS)

    assert (link.is_symlink(), target.read_text()) == (True, "new")


@pytest.mark.parametrize("across_file_systems", [False, True])
def test_a_moved_file_is_still_known_as_ours(box, monkeypatch, across_file_systems):
    source, target = box.home / "skills/x", box.home / "archive/x"
    commit(box.home, plan(Rewrite(source / "SKILL.md", None, b"text")), PROBLEMS)

    def rename(self, to):
        if across_file_systems and self == source:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        os.rename(self, to)

    monkeypatch.setattr(Path, "rename", rename)
    commit(box.home, plan(Relocate(source, target)), PROBLEMS)

    assert (source.exists(), (target / "SKILL.md").read_text()) == (False, "text")
    assert written_versions(box.home, PROBLEMS) == {target / "SKILL.md": version_of(b"text")}

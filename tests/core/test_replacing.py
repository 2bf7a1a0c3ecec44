"""Replacing a file: an edit during the sync is kept, and a kill leaves nothing for long."""

import os
import struct

import pytest

from agentctl.admin.editor import Editor
from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problems
from agentctl.core.scratch import clear_scratch
from agentctl.core.writes import replace_file
from agentctl.learn.lessons.plans import Plan, Rewrite
from agentctl.learn.lessons.transaction import Conflict, commit
from agentctl.store.ledger.entries import AgentEntry
from tests.support.faults import each_kill
from tests.support.system import require_root_and

ACL = "system.posix_acl_access"


@pytest.fixture(params=["nameless", "named"])
def folder(request, tmp_path, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder"


def edit_during_the_sync(monkeypatch, path):
    """At the sync of a file that is to have the mode of lessons and of the ledger."""
    sync = os.fsync

    def editing(descriptor):
        sync(descriptor)
        if os.fstat(descriptor).st_mode == 0o100644:
            path.write_text("a person's")

    path.chmod(0o644)
    monkeypatch.setattr(os, "fsync", editing)


def test_the_next_write_clears_what_a_kill_left(folder):
    kills = 0
    for _ in each_kill(lambda: replace_file(folder / "a", b"new")):
        kills += 1
        replace_file(folder / "b", b"other")
        assert set(os.listdir(folder)) <= {"a", "b"}
    assert kills > 2


def test_the_file_of_a_live_writer_stays(folder):
    replace_file(folder / "a", b"new", check=lambda: clear_scratch(folder, is_only_writer=True))
    assert (folder / "a").read_bytes() == b"new"


def test_what_0_1_0_left_goes_once_it_cannot_be_in_use(folder):
    left, fresh, others = ".a.0123abcd.tmp", ".a.4567abcd.tmp", ".b.0123abcd.tmp"
    for name in (left, fresh, others):
        (folder / name).touch()
    for name in (left, others):
        os.utime(folder / name, (0, 0))
    replace_file(folder / "a", b"new")
    assert set(os.listdir(folder)) == {"a", fresh, others}


def test_a_lesson_that_is_edited_during_the_sync_is_left_alone(folder, monkeypatch):
    (path := folder / "MEMORY.md").write_text("old")
    edit_during_the_sync(monkeypatch, path)
    plan = Plan("update", "memory", "claude", "m", "", [Rewrite(path, b"old", b"new")])
    with pytest.raises(Conflict):
        commit(folder.parent, plan, Problems("self"))
    assert (path.read_text(), os.listdir(folder)) == ("a person's", ["MEMORY.md"])


@pytest.mark.parametrize("is_during_sync", [True, False])
def test_an_entry_that_is_edited_after_it_was_read_is_left_alone(
    tmp_path, monkeypatch, is_during_sync
):
    ledger = Editor("agents.set")
    with ledger.locked():
        ledger.put_agent("ada", AgentEntry())
    path = ledger.agent_path("ada")
    with ledger.locked(), pytest.raises(AgentctlError, match="changed it meanwhile"):
        entry = ledger.agent("ada")
        if is_during_sync:
            edit_during_the_sync(monkeypatch, path)
        else:
            path.write_text("a person's")
        ledger.put_agent("ada", entry.updated(model="big"))
    assert path.read_text() == "a person's"


def acl_for(user):
    """As the kernel stores `u::rw,u:USER:r,g::-,m::r,o::-`."""
    entries = [(1, 6, -1), (2, 4, user), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *it) for it in entries)


def test_a_file_keeps_its_group_and_its_acl_unless_it_was_another_users(folder):
    require_root_and()
    paths = shared, plain, others = [folder / it for it in ("shared", "plain", "others")]
    for path in paths:
        path.write_text("old")
        os.chown(path, 4242 if path is others else 0, 4343)
    os.setxattr(shared, ACL, acl_for(4444))
    os.setxattr(folder, "system.posix_acl_default", acl_for(4545))

    for path in paths:
        replace_file(path, b"new")

    assert [(it.read_text(), it.stat().st_gid) for it in paths] == [
        ("new", group) for group in (4343, 4343, os.getegid())
    ]
    assert os.getxattr(shared, ACL) == acl_for(4444) and ACL not in os.listxattr(plain)

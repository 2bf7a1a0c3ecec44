"""Which home `self` is."""

import shutil

from tests.support.transcripts import user, write_claude


def test_own_settings_move_the_runtime_and_the_workspace(box):
    write_claude(box, user("pear"))
    shutil.move(box.home / ".claude", box.home / "moved")
    box.write("project/a.txt", "pear")
    settings = "runtime: claude\nruntime_home: ~/moved\nworkspace: project\n"
    box.write(".config/agentctl/self.yaml", settings)

    assert [hit["agent"] for hit in box.run("sessions", "self", "grep", "pear").items] == ["self"]
    assert [row["path"] for row in box.run("ws", "search", "self", "pear").items] == ["a.txt"]


def test_a_broken_ledger_does_not_keep_a_user_from_their_own_history(box):
    write_claude(box, user("pear"))
    box.write(box.root / "etc/host.yaml", "peers: 7\n")

    done = box.run("sessions", "self", "grep", "pear")

    assert (done.returncode, len(done.items)) == (0, 1)
    assert "host.yaml" in done.json()["warnings"][0]["message"]
    assert box.run("sessions", "all", "grep", "pear").returncode == 2

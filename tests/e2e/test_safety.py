"""The installed command changes nothing, and says so when its answer is partial."""

import os
import subprocess

import pytest

from tests.support.transcripts import FORK, PROJECT, user, write_claude

VERBS = [
    "sessions self grep -i migration -C 1",
    "sessions self perms --all",
    "sessions self list",
    "sessions self show 72b7937a",
    "mem self",
    "skills self --usage",
    "candidates",
    "usage --by project --by day",
    "ws changes self",
    "ws search self currency",
]
# Root reads any file, unless it gives up the two capabilities that let it.
WITHOUT_ROOTS_EYES = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]


def snapshot(root):
    return {
        path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in root.rglob("*")
    }


def test_no_verb_changes_a_byte_of_the_home_or_the_repository(sample):
    sample.workspace = sample.home / "code/billing_api.v2"
    for arguments in ("init -q", "add .", "-c user.name=a -c user.email=a@b commit -qm first"):
        subprocess.run(
            ["git", *arguments.split()], cwd=sample.workspace, env=sample.env, check=True
        )
    # A file that only looks changed tempts git to refresh its index.
    os.utime(sample.workspace / "CLAUDE.md", (1, 1))
    before = snapshot(sample.root)

    for verb in VERBS:
        done = sample.run(*verb.split())
        assert (done.returncode, bool(done.items)) == (0, True), verb

    assert snapshot(sample.root) == before


def test_a_runaway_pattern_ends_with_what_was_found(box):
    write_claude(box, user("aaa"), user("a" * 60 + "!"))

    done = box.run("sessions", "self", "grep", "^(a|aa)+$")

    assert done.returncode == 4
    assert [hit["text"] for hit in done.items] == ["aaa"]
    assert [error["code"] for error in done.json()["errors"]] == ["pattern_timeout"]


def test_the_deadline_ends_a_query_and_says_so(box):
    write_claude(box, user("pear"))

    done = box.run("sessions", "self", "grep", "pear", "--timeout", "0.001")

    assert (done.returncode, done.json()["errors"][0]["code"]) == (4, "timeout")


@pytest.mark.parametrize("verb", ["grep pear", "list"])
def test_a_fifo_is_reported_and_the_rest_is_read(box, verb):
    write_claude(box, user("pear"))
    os.mkfifo(box.home / PROJECT / f"{FORK}.jsonl")

    done = box.run("sessions", "self", *verb.split())

    assert (done.returncode, len(done.items)) == (4, 1)
    assert "not a regular file" in done.json()["errors"][0]["message"]


@pytest.mark.parametrize("closed", [f"{PROJECT}/{FORK}.jsonl", ".claude/projects/-other"])
def test_what_cannot_be_read_is_reported_and_the_rest_is_read(box, closed):
    write_claude(box, user("pear"))
    write_claude(box, session=FORK)
    (box.home / ".claude/projects/-other").mkdir()
    (box.home / closed).chmod(0)

    prefix = WITHOUT_ROOTS_EYES if os.geteuid() == 0 else []
    done = box.run("sessions", "self", "grep", "pear", prefix=prefix)

    assert (done.returncode, len(done.items)) == (4, 1)
    assert f"{closed}: Permission denied" in done.json()["errors"][0]["message"]


def test_a_file_name_that_is_not_utf8_still_gives_valid_json(box):
    write_claude(box, user("pear"), session="caf\udce9")

    assert box.run("sessions", "self", "grep", "pear").items[0]["session_id"] == "caf\ufffd"

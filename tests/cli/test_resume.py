"""`resume`, with a program in the runtime's place that only says how it was started."""

import json
import os
import shlex
import sys
from contextlib import closing

import pytest

from agentctl.core.programs import Programs
from agentctl.store.journal.lanes import SessionLane, lane_log
from tests.runtimes.rows import ROWS
from tests.support import stores
from tests.support.transcripts import FORK, PROJECT, SESSION, line, user, write_claude, write_pi

TELLER = f"""#!{sys.executable}
import json, os, sys
print(json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ), os.getppid()]))
sys.exit(7)
"""


@pytest.fixture
def resume(box):
    """With no runtime on the PATH."""
    box.env["PATH"] = str(box.home / "bin")
    return lambda *words, **options: box.run("resume", *words, **options)


def test_it_becomes_the_runtime_in_the_folder_where_the_session_began(box, resume):
    folder = box.root / "it's $(here); a b"
    folder.mkdir()
    write_claude(box, user("one", cwd=str(folder)), user("two", cwd="/"))
    box.write("bin/claude", TELLER).chmod(0o755)

    done = resume("11111111", "--", "-p", "a b", env={"CLAUDECODE": "1", "KEPT": "1"}, input="")

    words, cwd, env, parent = done.json()
    assert (words, cwd, done.returncode) == (["--resume", SESSION, "-p", "a b"], str(folder), 7)
    assert (env["PWD"], env["KEPT"], env.get("CLAUDECODE")) == (str(folder), "1", None)
    assert parent == os.getpid()
    printed = shlex.split(resume("last", "--dry-run").stdout)
    assert printed == ["cd", str(folder), "&&", "claude", "--resume", SESSION]


@pytest.mark.parametrize(
    ("wanted", "status", "said"),
    [
        ("1111", 2, "starts 2 sessions"),
        ("9", 2, "there is no session '9'"),
        (" ", 2, "is empty"),
        ("agent-a1b2c3d", 2, f"is a subagent of session {FORK}"),
        (FORK, 1, "only its subagents' transcripts are left"),
        (SESSION, 1, "its folder /no/such is gone"),
        ("1111-here", 1, "claude is not installed"),
        ("--yolo", 1, "no command of claude is known"),
    ],
)
def test_it_says_why_it_cannot(box, resume, wanted, status, said):
    write_claude(box, user("one", cwd="/no/such"))
    for session in ("1111-here", "--yolo"):
        write_claude(box, user("two", cwd=str(box.workspace)), session=session)
    box.write(
        f"{PROJECT}/{FORK}/subagents/agent-a1b2c3d.jsonl", line(user("three", sessionId=FORK))
    )
    if wanted == "1111-here" and Programs(box.home, box.env).command("claude"):
        pytest.skip("this machine has Claude Code in a usual place")

    done = resume("--", wanted)

    assert (done.returncode, done.stdout) == (status, "") and said in done.stderr


@pytest.mark.parametrize("name", ROWS)
def test_list_gives_each_runtimes_command(box, name):
    ROWS[name].fill(box)

    row, *_ = box.items("sessions.list", runtime=name)

    command = ROWS[name].resume
    assert row["resume"] == (command and f"{command} {row['session_id']}")


def test_list_gives_a_scheduled_sessions_job(box):
    write_claude(box, user("one"))
    write_claude(box, user("two"), session=FORK)
    lane_log(box.home).append(SessionLane(runtime="claude", session_id=FORK, lane="cron", job="j"))

    assert [it["job"] for it in box.items("sessions.list")] == ["j", None]


def test_the_command_names_an_account_that_is_not_the_usual_one(box):
    box.write("my work/projects/p/a;b.jsonl", line(user("one")))
    box.env["CLAUDE_CONFIG_DIR"] = "~/my work"
    moved = write_pi(box, folder="elsewhere")
    box.write(".pi/agent/settings.json", json.dumps({"sessionDir": "~/elsewhere"}))
    box.write(".hermes/active_profile", "work")
    for session, folder in (("h1", ".hermes"), ("h2", ".hermes/profiles/work")):
        with closing(stores.load(box.home / folder / "state.db", "hermes")) as database:
            stores.add_hermes(database, session, stores.said("user", "one"))

    commands = {it["session_id"]: it["resume"] for it in box.items("sessions.list")}

    assert commands["a;b"] == f"CLAUDE_CONFIG_DIR='{box.home}/my work' claude --resume 'a;b'"
    assert commands[SESSION] == f"pi --session {moved}"
    assert commands["h1"] == "hermes --profile default --resume h1"
    assert commands["h2"] == "hermes --profile work --resume h2"

"""Following, blaming and resuming another agent's session."""

import json
import select
import subprocess
from pathlib import Path

from tests.support.transcripts import FORK, PROJECT, call, line, reply, result, user


def test_an_admin_follows_and_blames_through_agentd_and_is_told_who_can_resume(machine, fleet):
    edit = [call("a", "Write", {"file_path": "work/a.py"}, cwd=fleet.ada.pw_dir), result("a", "ok")]
    name = f"{PROJECT}/{FORK}.jsonl"
    machine.write(fleet.ada, name, "".join(line(it).decode() for it in [user("write it"), *edit]))

    (edited,) = machine.run("ws", "blame", "ada", "a.py", user=fleet.boss).items
    assert (edited["agent"], edited["prompt"]) == ("ada", "write it")
    assert machine.run("ws", "blame", "ada", "a.py", user=fleet.bob).returncode == 3

    told = machine.run("resume", FORK[:8], user=fleet.boss)
    assert told.returncode == 3 and "/srv/app" in told.stderr
    assert f"`sudo -iu {fleet.ada.pw_name} agentctl resume {FORK}`" in told.stderr
    assert "there is no session" in machine.run("resume", FORK[:8], user=fleet.bob).stderr

    words = [
        machine.bin / "agentctl",
        "sessions",
        "all",
        "show",
        FORK[:8],
        "--follow",
        "--limit",
        "1",
    ]
    process = machine.start(words, user=fleet.boss, stdout=subprocess.PIPE, bufsize=0)
    with process.stdout, Path(fleet.ada.pw_dir, name).open("ab", buffering=0) as transcript:
        for now, following in zip(["ok", *"123"], "1234", strict=True):
            assert select.select([process.stdout], [], [], 60)[0]
            assert json.loads(process.stdout.readline())["text"] == now
            transcript.write(line(reply(following)))
    assert process.wait(60) == 0
    assert [it["verb"] for it in fleet.audit()].count("sessions.follow") == 2

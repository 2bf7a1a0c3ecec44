"""Following, blaming and resuming the session of another agent, on this host and on another."""

import json
import select
from contextlib import closing
from subprocess import PIPE

import pytest

from tests.support.hosts import Network
from tests.support.transcripts import FORK, PROJECT, call, line, reply, result, user


@pytest.fixture(scope="module")
def control(installed):
    """With ada, bob and the admin boss; and eve on the host `far`."""
    with closing(Network(installed)) as network:
        control = network.control
        control.far = network.add_host("far")
        control.boss = control.add_agent("boss", admin=True)
        control.ada = control.add_agent("ada", workspace="~/work")
        control.bob = control.add_agent("bob")
        control.eve = control.far.add_agent("eve")
        network.enrol(control.far)
        control.start_agentd()
        yield control


def write(host, account, session, *records):
    name = f"{PROJECT}/{session}.jsonl"
    host.write(name, "".join(line(it).decode() for it in records), account)
    return host.path(f"{account.pw_dir}/{name}")


def next_line(stream):
    assert select.select([stream], [], [], 60)[0]
    return stream.readline().decode()


def test_an_admin_blames_through_agentd_and_is_told_who_can_resume(control):
    ada, boss, bob = control.ada, control.boss, control.bob
    edit = [call("a", "Write", {"file_path": "work/a.py"}, cwd=ada.pw_dir), result("a", "ok")]
    write(control, ada, FORK, user("write it"), *edit)

    (edited,) = control.run("ws", "blame", "ada", "a.py", user=boss).items
    assert (edited["agent"], edited["prompt"]) == ("ada", "write it")
    assert control.run("ws", "blame", "ada", "a.py", user=bob).returncode == 3

    told = control.run("resume", FORK[:8], user=boss)
    assert told.returncode == 3 and "/srv/app" in told.stderr
    assert f"on this host, run `sudo -iu {ada.pw_name} agentctl resume {FORK}`" in told.stderr
    assert "there is no session" in control.run("resume", FORK[:8], user=bob).stderr


def test_a_start_of_several_agents_ids_is_ambiguous_and_an_odd_id_reaches_no_shell(control):
    write(control, control.bob, "twin-a1", user("one"))
    for session in ("twin-b1", "twin-b2", "twin-c$HOME"):
        write(control.far, control.eve, session, user("two"))
    write(control, control.ada, "twin-a2", user("three"))

    across, within, odd = (
        control.run("resume", it, user=control.boss) for it in ("twin-a", "twin-b", "twin-c")
    )

    assert across.returncode == 2
    assert "twin-a1 of agent 'bob' and twin-a2 of agent 'ada'" in across.stderr
    assert within.returncode == 2 and "starts 2 sessions" in within.stderr
    assert f"on host 'far', run `sudo -iu {control.eve.pw_name} agentctl resume " in odd.stderr
    given = odd.stderr.split()[-1].strip("`'")
    assert "$" not in given
    assert control.far.run("sessions", "show", given, user=control.eve).items[0]["text"] == "two"


def test_a_user_of_several_agents_is_not_given_the_first_session_that_fits(control):
    kim = control.add_agent("kim")
    control.write_entry("kim2", user=kim.pw_name, runtime="claude", runtime_home="~/other")
    write(control, kim, "pair-1", user("one", cwd="/"))
    control.write("other/projects/p/pair-2.jsonl", line(user("two", cwd="/")).decode(), kim)

    both, one = (control.run("resume", it, "--dry-run", user=kim) for it in ("pair", "pair-2"))

    assert both.returncode == 2 and "starts 2 sessions" in both.stderr
    assert one.stdout == f"cd / && CLAUDE_CONFIG_DIR={kim.pw_dir}/other claude --resume pair-2\n"


def test_following_over_ssh_outlasts_each_restart_and_ends_with_the_right_to_read(control):
    far, watcher = control.far, control.add_agent("watcher", admin=True)
    path = write(far, control.eve, "live", user("earlier"), user("begun"))
    words = ["sessions", "all", "show", "liv", "--follow", "--limit", "1"]
    process = control.start("agentctl", *words, user=watcher, stdout=PIPE, stderr=PIPE, bufsize=0)

    def say(text):
        with path.open("ab") as transcript:
            transcript.write(line(reply(text)))

    def heard():
        return json.loads(next_line(process.stdout))["text"]

    with process.stdout, process.stderr:
        assert heard() == "begun"
        for text in "123":
            say(text)
            assert heard() == text
        for host in (control, far):
            logged = [it for it in host.run("audit").items if it["verb"] == "sessions.follow"]
            assert [it["options"]["session"] for it in logged[:2]] == ["live", "liv"]

        outages = {
            "agentd here": (lambda: control.stop(control.agentd), control.start_agentd),
            "agentd there": (lambda: far.stop(far.agentd), far.start_agentd),
            "sshd": (far.cut_ssh, far.start_sshd),
        }
        for name, (stop, start) in outages.items():
            stop()
            assert "trying again" in next_line(process.stderr)
            say(name)
            start()
            assert heard() == name
            assert "following again" in next_line(process.stderr)

        control.write_entry("watcher", user=watcher.pw_name, runtime="claude")
        say("ends the query that is waiting")
        assert process.wait(60) == 3

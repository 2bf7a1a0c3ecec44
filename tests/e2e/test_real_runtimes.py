"""What the real runtimes write today is what the verbs read."""

import socket

import pytest

from tests.support.runtimes import KEY, NAMES


@pytest.mark.parametrize("name", NAMES)
def test_a_fresh_session_is_found(box, runtimes, model_server, name):
    agent = runtimes.in_sandbox(box, name)
    model_server.script(agent.bash("echo pe''ar"), "It is ripe.")

    assert agent.prompt("Which fruit?").stdout == "It is ripe.\n"

    (hit,) = box.run("sessions", "self", "grep", "^pear$").items
    assert (hit["runtime"], hit["kind"]) == (name, "tool_result")
    assert [request.key for request in model_server.requests] == [KEY, KEY]
    assert "pear" in model_server.requests[1].text


@pytest.mark.parametrize("name", NAMES)
def test_root_finds_another_users_fresh_session(machine, runtimes, name):
    ada = machine.add_agent("ada", runtime=name)

    runtimes.for_user(machine, ada, name).prompt("Pick a pear")

    (hit,) = machine.run("sessions", "ada", "grep", "a pear").items
    assert (hit["runtime"], hit["role"], hit["cwd"]) == (name, "user", ada.pw_dir)


def test_the_runtimes_have_only_loopback(runtimes):
    assert "lo" in (names := [name for _, name in socket.if_nameindex()])
    with open("/proc/thread-self/net/route") as routes:
        assert routes.readlines()[1:] == [], names

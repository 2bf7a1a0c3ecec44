"""`curate review` over a fleet: a real terminal, sudo, and two more hosts with a real sshd."""

import os
import re
import signal
from types import SimpleNamespace

import pytest

from tests.support.hosts import Network, child_of
from tests.support.learning import BODY
from tests.support.sandbox import Sandbox
from tests.support.terminal import Terminal
from tests.support.waiting import stage


@pytest.fixture(scope="module")
def hosts(installed):
    network = Network(installed)
    control, far, edge = network.control, network.add_host("far"), network.add_host("edge")
    network.enrol(far)
    network.enrol(edge)
    control.check("groupadd", "agentctl")
    control.check("usermod", "-aG", "agentctl", "op")
    control.start_agentd()
    yield SimpleNamespace(control=control, far=far, edge=edge)
    network.close()


@pytest.fixture
def team(hosts, request, tmp_path):
    """Agents with a label of this test's own, and a review of just those."""
    label, terminals, control = request.node.name[5:25], [], hosts.control

    def add(host, name, *lessons):
        account = host.add_agent(name, labels={"team": label})
        box = Sandbox(tmp_path)
        box.home = host.path(account.pw_dir)
        for number, (title, draft) in enumerate(lessons):
            stage(box, f"c-{name}{number}", title, **draft)
        host.check("chown", "-R", f"{name}:", account.pw_dir)

    def review(*prefix, **size):
        words = [*prefix, "agentctl", "curate", "review", "-l", f"team={label}"]
        command = control.command(*words, user=control.operator, env={"TERM": "screen"})
        terminals.append(Terminal(command, **size))
        return terminals[-1]

    def statuses():
        rows = control.run("candidates", "-l", f"team={label}").items
        return {it["id"]: it["status"] for it in rows}

    yield SimpleNamespace(add=add, review=review, statuses=statuses)
    for terminal in terminals:
        terminal.close()


def test_one_key_decides_for_a_group_but_never_adopts_an_unseen_draft(hosts, team):
    keys, drain = ("Rotate keys", {}), ("Drain nodes", {})
    team.add(hosts.control, "ada", keys, drain)
    team.add(hosts.far, "bob", keys, drain)
    team.add(hosts.far, "cy", ("Rotate keys", {"body": f"Only cy says this.\n\n{BODY}"}), drain)
    team.add(hosts.edge, "di", ("Rotate keys", {"body": f"Only di says this.\n\n{BODY}"}))
    terminal = team.review("sudo", columns=120, rows=30)

    terminal.shows("bob: same", "cy: differs", "di: differs", "Adopt for ada, bob, leaving 2")
    terminal.press("a")
    terminal.shows("2 adopted", "cy on far", "+ Only cy says this.", "Adopt for cy, leaving 1")
    assert team.statuses()["c-cy0"] == "staged"
    terminal.press("Tab")
    terminal.shows("+ Only di says this.", "Adopt or reject for cy, di?")
    terminal.press("R")
    terminal.shows("Adopt or reject for cy?")
    terminal.press("a")
    terminal.shows("Drain nodes", "Adopt or reject for ada, bob, cy?")
    terminal.press("r")

    left = terminal.ended()
    assert (
        "Adopted the skill rotate-keys: ada, bob, cy" in left and "3 adopted, 4 rejected." in left
    )
    adopted = {id for id, status in team.statuses().items() if status == "composed"}
    assert adopted == {"c-ada0", "c-bob0", "c-cy0"}
    assert "Only cy" in hosts.far.path("/home/cy/.claude/skills/rotate-keys/SKILL.md").read_text()
    changes = [it for it in hosts.control.run("audit").items if it["verb"] == "curate.adopt"]
    assert {it["person"] for it in changes} == {"op"}


def test_an_operator_without_root_can_look_and_is_told_that_deciding_needs_sudo(hosts, team):
    team.add(hosts.far, "eve", ("Rotate keys", {}))
    terminal = team.review()

    terminal.shows(
        "You can look, but deciding needs sudo.", "+ name: rotate-keys", "Deciding needs"
    )
    terminal.press("a", "r", "q")

    assert "1 waiting." in terminal.ended()
    assert team.statuses() == {"c-eve0": "staged"}


def test_the_editor_runs_as_the_person_behind_sudo_and_root_follows_no_link(hosts, team):
    team.add(hosts.far, "fay", ("Rotate keys", {}))
    control = hosts.control
    control.write("/root/secret", "name: of-root\ndescription: Only root may read this.\n\nx")
    control.write("editor", 'ln -sf /root/secret "$1"', control.operator)
    terminal = team.review("sudo", "EDITOR=sh /home/op/editor", columns=140, rows=50)

    terminal.shows("Adopt or reject for fay?")
    terminal.press("e")
    assert "of-root" not in terminal.shows("Permission denied")
    terminal.press("u")
    terminal.shows("Adopt or reject for fay?")
    control.write("editor", 'echo "Edited by $(id -un)." >> "$1"', control.operator)
    terminal.press("e")
    terminal.shows("+ Edited by op.", "Adopt or reject for fay?")
    terminal.press("a")

    terminal.ended()
    skill = hosts.far.path("/home/fay/.claude/skills/rotate-keys/SKILL.md")
    assert "Edited by op." in skill.read_text()


def test_a_host_that_hangs_freezes_nothing_and_leaving_waits_for_it(hosts, team):
    team.add(hosts.far, "gus", ("Rotate keys", {}))
    team.add(hosts.control, "hal", ("Drain nodes", {}), ("Pin tools", {}))
    terminal, hasty = team.review("sudo"), team.review("sudo")
    terminal.shows("Adopt or reject for gus?")
    hasty.shows("Adopt or reject for gus?")

    hosts.far.pause(hosts.far.sshd)
    try:
        terminal.press("a")
        terminal.shows("1 writing", "Drain nodes", "Adopt or reject for hal?")
        terminal.press("q")
        terminal.shows("Waiting for 1 decision to be written")
        hasty.press("a", "C-c", "C-c")
        assert "gus: c-gus0: your decision is unconfirmed" in hasty.ended(4)
    finally:
        for pid in (child_of(hosts.far.sshd), hosts.far.sshd.pid):
            os.kill(pid, signal.SIGCONT)

    # Whichever of the two got there first adopted it.
    assert re.search(r"1 (adopted|already decided), 2 waiting\.", terminal.ended())
    assert team.statuses()["c-gus0"] == "composed"


def test_a_failed_write_stays_in_the_queue_and_a_missing_host_is_named(hosts, team):
    team.add(hosts.far, "ivy", ("Rotate keys", {}))
    team.add(hosts.edge, "jo", ("Drain nodes", {}))
    hosts.edge.stop(hosts.edge.agentd)
    try:
        terminal = team.review("sudo")
        terminal.shows("Missing jo", "edge", "Adopt or reject for ivy?")
    finally:
        hosts.edge.start_agentd()

    hosts.far.stop(hosts.far.sshd)
    try:
        terminal.press("a")
        terminal.shows("Not written for ivy", "1 waiting", "for ivy?")
    finally:
        hosts.far.start_sshd()
    # The old question may still stand, so a page comes between it and the new one.
    terminal.press("l", "?")
    terminal.shows("closes this page")
    terminal.press("Space")
    terminal.shows("Adopt or reject for ivy?")
    terminal.press("a")

    left = terminal.ended(4)
    assert "rotate-keys: ivy" in left and "error: jo: " in left
    assert team.statuses() == {"c-ivy0": "composed", "c-jo0": "staged"}

"""What the soak's operator does from the control host, each with a check of what came of it."""

from tests.soak.life import IN_USE
from tests.soak.sessions import LAYOUTS

TEAM, SOURCE = "team=blue", "a02"
SKILL, MEMORY = "team-skill", "team-memory"
REWORDED = "Checks what holds the ship. Use before sailing."


def team_of(name):
    return "green" if int(name[1:]) % 2 else "blue"


def members(fleet):
    """Those that should have a copy. The source has its own lesson."""
    return {name for name in fleet.agents if team_of(name) == "blue" and name != SOURCE}


def copies(fleet):
    paths = {
        name: fleet.home(name) / LAYOUTS[runtime].skills / SKILL / "SKILL.md"
        for name, (_, runtime) in fleet.agents.items()
    }
    return {name: path.read_text() for name, path in paths.items() if path.exists()}


def with_the_memory(fleet):
    return {it["agent"] for it in fleet.ask("mem", "all").items if MEMORY in it.get("library", ())}


def sudo(fleet, *words, status=0):
    done = fleet.control.sudo(*words)
    fleet.printed.append(done.stdout + done.stderr)
    assert done.returncode == status, (words, done.stderr)
    return done


def promote_to_a_canary(fleet):
    sudo(fleet, "library", "promote", SOURCE, IN_USE, "--name", SKILL, "-l", TEAM, "--canary", "3")
    sudo(fleet, "apply", "all", "-l", TEAM)

    assert len(chosen := set(copies(fleet))) == 3 and chosen < members(fleet)
    assert {fleet.agents[name][0] for name in chosen} == set(fleet.network.hosts)


def give_it_to_the_team(fleet):
    sudo(fleet, "library", "update", SKILL)
    sudo(fleet, "library", "promote", SOURCE, "candle", "--name", MEMORY, "-l", TEAM)
    sudo(fleet, "apply", "all", "-l", TEAM)

    assert set(copies(fleet)) == with_the_memory(fleet) == members(fleet)


def prompt_bytes(fleet):
    return {
        name: host.path(f"/opt/prompts/{host.account(name).pw_uid}").stat().st_size
        for name, (host, _) in fleet.agents.items()
    }


def pause_a_team(fleet):
    sudo(fleet, "pause", "all", "-l", "team=green", "--reason", "a drill")
    fleet.prompted = prompt_bytes(fleet)


def unpause_it(fleet):
    silent = {name for name, size in prompt_bytes(fleet).items() if size == fleet.prompted[name]}
    assert silent == {name for name in fleet.agents if team_of(name) == "green"}
    sudo(fleet, "unpause", "all")


def update_past_a_dead_host(fleet):
    sudo(fleet, "library", "promote", SOURCE, IN_USE, "--name", SKILL, "--description", REWORDED)
    done = sudo(fleet, "apply", "all", status=4)

    missed = {error["agent"] for error in done.json()["errors"]}
    assert missed == {name for name, (host, _) in fleet.agents.items() if host.name == "far"}
    updated = {name for name, text in copies(fleet).items() if REWORDED in text}
    assert updated == members(fleet) - missed


def finish_the_update(fleet):
    sudo(fleet, "apply", "all")

    fleet.installed = copies(fleet)
    assert {name for name, text in fleet.installed.items() if REWORDED in text} == members(fleet)


def check_that_no_night_touched_a_copy(fleet):
    """They have gone unused for longer than it takes a learned skill to go stale."""
    assert copies(fleet) == fleet.installed
    assert with_the_memory(fleet) == members(fleet)
    sudo(fleet, "diff", "all")


def withdraw_a_session_from_the_fleet(fleet):
    session = fleet.ask("curate", "history", SOURCE, IN_USE).items[-1]["sessions"][0]
    withdraw = ("curate", "withdraw", "all", "--session", session)

    listed = sudo(fleet, *withdraw, "--dry-run").items
    assert {it["agent"] for it in listed if it["name"] == SKILL} >= members(fleet)
    assert copies(fleet) == fleet.installed

    sudo(fleet, *withdraw)

    assert copies(fleet) == {}
    keepers = {it["agent"] for it in fleet.ask("skills", "all").items if it["name"] == IN_USE}
    assert keepers == set(fleet.agents) - {SOURCE}
    assert with_the_memory(fleet) == members(fleet)
    sudo(fleet, "diff", "all")
    changes = {it["verb"]: it["person"] for it in fleet.audit(fleet.control) if it["person"]}
    assert set(changes.values()) == {"op"}
    assert changes.keys() >= {"library.promote", "library.update", "pause", "curate.withdraw"}


# By day. Each is done before that day, while the fault of the days before it still holds.
STEPS = {
    24: promote_to_a_canary,
    39: give_it_to_the_team,
    49: pause_a_team,
    55: unpause_it,
    70: update_past_a_dead_host,
    73: finish_the_update,
}

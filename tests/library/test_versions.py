"""Who is to have which version: updates, canaries, rollbacks, and records that are broken."""

import base64
import json
import shutil

import pytest

from agentctl.admin.library.changes import change
from agentctl.core.times import now
from agentctl.store.library.records import Library, Records

NAME = "release-notes"
TEAM = [f"a{n}" for n in range(6)]


@pytest.fixture
def desk(desk):
    """Six agents, of which four share a host, all with the version `One.`"""
    desk.hire(*TEAM[:4])
    desk.hire("a4", host="lab")
    desk.hire("a5", host="office")
    desk.hire("scout", team="search")
    desk.first = desk.ok("add", desk.skill("One."), "-l", "team=billing")
    return desk


def update(desk, body, *words):
    desk.skill(body)
    return desk.ok("update", NAME, *words)


def having(desk, body):
    return sorted(agent for agent, given in desk.given().items() if given == body)


def warned(document):
    return [each["code"] for each in document["warnings"]]


def test_an_entry_reaches_its_team_and_a_new_member(desk):
    assert desk.first["affected"] == TEAM
    assert desk.first["next"] == "sudo agentctl apply all -l team=billing"
    desk.hire("newcomer")

    assert desk.given() == dict.fromkeys([*TEAM, "newcomer"], "One.")
    [item] = desk.ok("list")["items"]
    assert (item["name"], item["version"], item["team_size"]) == (NAME, desk.first["version"], 7)


def test_adding_again_changes_nothing_and_never_replaces(desk):
    before = desk.stored()
    assert not desk.ok("add", desk.folder, "-l", "team=billing")["changed"]
    assert desk.stored() == before

    assert "library update" in desk.refused("add", desk.folder)
    assert "library update" in desk.refused("add", desk.skill("Two."), "-l", "team=billing")
    assert "calls itself 'other'" in desk.refused(
        "update", NAME, "--from", desk.skill(name="other")
    )
    assert f"did you mean '{NAME}'" in desk.refused("update", "release-note")


def test_labels_change_with_no_fetch_and_the_next_apply_covers_both_teams(desk):
    moved = update(desk, "Two.", "-l", "team=search")

    assert desk.given() == {"scout": "One."}
    assert (moved["affected"], moved["next"]) == ([*TEAM, "scout"], "sudo agentctl apply all")
    [warning] = desk.ok("update", NAME, "-l", "team=serch")["warnings"]
    assert "did you mean 'team=search'" in warning["message"]
    assert len(desk.ok("update", NAME.title(), "--no-labels")["agents"]) == 7
    token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hJ3kL6"
    assert "seems to hold a secret" in desk.refused("update", NAME, "-l", f"team={token}")


def test_a_canary_starts_on_every_host_widens_and_finishes(desk):
    started = update(desk, "Two.", "--canary", "3")
    first = having(desk, "Two.")
    assert first[1:] == ["a4", "a5"] and started["affected"] == first
    assert len(having(desk, "One.")) == 3

    desk.hire(*(f"b{n}" for n in range(20)))
    assert not desk.ok("update", NAME, "--canary", "3")["changed"]
    assert len(desk.ok("update", NAME, "--canary", "5")["affected"]) == 2
    assert set(first) < set(having(desk, "Two."))

    assert desk.ok("update", NAME)["canary"] is None
    assert len(having(desk, "Two.")) == 26


def test_finishing_a_canary_never_gives_out_what_nobody_tried(desk):
    tried = update(desk, "Two.", "--canary", "1")["canary"]["version"]
    desk.skill("Three.")

    assert f"--to {tried[:12]}" in desk.refused("update", NAME)
    shutil.rmtree(desk.folder)
    assert f"--to {tried[:12]}" in desk.refused("update", NAME)
    desk.ok("update", NAME, "--to", tried[:12].upper())
    assert having(desk, "Two.") == TEAM


def test_a_canary_skips_read_only_agents_and_says_when_it_is_short_or_whole(desk):
    desk.hire("reader", runtime="cursor")
    assert warned(desk.ok("update", NAME, "--canary", "2")) == ["no_canary"]

    whole = update(desk, "Two.", "--canary", "50")
    assert sorted(whole["canary"]["agents"]) == TEAM and warned(whole) == ["whole_team"]

    stays, leaves = desk.ok("update", NAME, "--canary", "2")["canary"]["agents"]
    desk.hire(leaves, team="search")
    assert having(desk, "Two.") == [stays] and warned(desk.ok("list")) == ["short_canary"]
    assert warned(desk.ok("update", NAME, "--canary", "2")) == []
    assert len(having(desk, "Two.")) == 2 and stays in having(desk, "Two.")


def test_rollback_aborts_a_canary_and_then_goes_back_a_version_at_a_time(desk):
    update(desk, "Two.")
    third = update(desk, "Three.")["version"]
    update(desk, "Four.", "--canary", "2")

    for body in ("Three.", "Two.", "One."):
        desk.ok("rollback", NAME)
        assert having(desk, body) == TEAM
    assert "no earlier version" in desk.refused("rollback", NAME)
    assert "no version 'xyz'" in desk.refused("rollback", NAME, "--to", "xyz")
    desk.ok("rollback", NAME, "--to", third[:8])
    assert having(desk, "Three.") == TEAM


def test_a_first_canary_gives_the_others_nothing(desk):
    desk.ok("remove", NAME)
    desk.ok("add", desk.skill("New.", "other"), "--canary", "2")
    assert list(desk.given().values()) == ["New.", "New."]

    desk.ok("rollback", "other")
    assert desk.given() == {}


def test_remove_can_be_undone(desk):
    update(desk, "Two.")

    assert desk.ok("remove", NAME)["affected"] == TEAM
    assert desk.given() == {} and desk.ok("list")["items"] == []
    assert len(desk.ok("list", "--removed")["items"]) == 1
    assert "no longer given" in desk.refused("update", NAME)
    desk.ok("rollback", NAME)
    assert having(desk, "Two.") == TEAM


def test_a_withdrawn_version_never_comes_back(desk):
    bad = update(desk, "Two.")["version"]

    entry = change("curate withdraw", NAME, lambda it, _: it.withdrawing([bad], now())).after
    assert Records().erase(entry, bad) and not Records().content_path(NAME, bad).exists()

    assert having(desk, "One.") == TEAM
    for words in (["update", NAME], ["update", NAME, "--to", bad], ["rollback", NAME, "--to", bad]):
        assert "was withdrawn" in desk.refused(*words)
    desk.ok("remove", NAME)
    assert "was withdrawn" in desk.refused("add", desk.folder)


@pytest.mark.parametrize("text", ["", "{", '{"schema": 1}', '{"schema": 2}', "[" * 5000], ids=len)
def test_a_broken_record_is_named_and_not_taken_for_removed(desk, text):
    desk.ok("add", desk.skill(name="other"))
    Records().path(NAME).write_text(text)

    listed = desk.box.run("library", "list")

    assert (listed.returncode, [it["name"] for it in listed.items]) == (4, ["other"])
    assert list(Library().broken) == [NAME] and f"{NAME}.json" in listed.stderr
    assert f"{NAME}.json" in desk.refused("add", desk.folder)


def test_altered_content_is_never_given_out_and_update_stores_it_again(desk):
    path = Records().content_path(NAME, desk.first["version"])
    stored = json.loads(path.read_text())
    stored["files"][0]["content"] = base64.b64encode(b"Something else.").decode()
    path.write_text(json.dumps(stored))

    assert Library().broken[NAME].code == "corrupt_content"
    assert Library().copies_for("a0", {"team": "billing"}) == []
    assert desk.ok("update", NAME)["changed"] and having(desk, "One.") == TEAM


def test_a_change_that_cannot_be_logged_is_not_made(desk):
    desk.box.env["AGENTCTL_AUDIT_LOG"] = str(desk.folder / "SKILL.md/audit.jsonl")

    assert "cannot write" in desk.refused("remove", NAME)


def test_a_person_is_told_each_next_step(desk):
    desk.skill("Two.")

    said = desk.box.run("library", "update", NAME, "--canary", "2", "-o", "table").stdout

    assert "apply all -l team=billing` puts it in effect, in 2 homes" in said
    assert all(step in said for step in ("widen:", "finish:", "abort:"))
    assert " on 2 " in desk.box.run("library", "list", "-o", "table").stdout


def test_a_rollback_that_goes_forward_can_be_rolled_back(desk):
    second = update(desk, "Two.")["version"]
    desk.ok("rollback", NAME)
    desk.ok("rollback", NAME, "--to", second)

    assert desk.ok("rollback", NAME)["version"] == desk.first["version"]


def test_a_withdrawal_does_not_bring_back_what_was_removed(desk):
    desk.ok("remove", NAME)
    second = desk.ok("add", desk.skill("Two."))["version"]

    assert Records().entry(NAME).withdrawing([second], now()).is_removed


def test_the_printed_next_steps_keep_to_the_canarys_version(desk):
    desk.skill("Two.")
    said = desk.box.run("library", "update", NAME, "--canary", "1", "-o", "table").stdout
    desk.skill("Untried.")

    for step, count in (("widen", 2), ("finish", 6)):
        desk.ok(*said.partition(f"{step}:")[2].splitlines()[0].split()[3:])
        assert list(desk.given().values()).count("Two.") == count

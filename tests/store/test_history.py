"""Changing many entries at once, who changed what, and going back."""

import json
import os
import shutil

import pytest

from agentctl.admin import agents
from agentctl.admin.editor import Editor
from agentctl.core.errors import AgentctlError
from agentctl.store.ledger.roster import Roster
from tests.support.faults import each_kill, filled, small_disk
from tests.support.sandbox import REPO
from tests.support.system import require_root_and

FLEET = {"ada": ("claude", "billing"), "bob": ("pi", "billing"), "cy": ("pi", "ops")}
SECRET = "ghp_" + "Zq7Lm2Xv9Rt4Kp8Wn3Yb6Hd1Fs5Jc0Ga2Ue4"


@pytest.fixture
def fleet(box):
    """Entries that are older than the history. None of the users exists."""
    for name, (runtime, team) in FLEET.items():
        text = f"# About {name}.\nschema: 1\nruntime: {runtime}\nuser: no-{name}\n"
        box.write(path_of(box, name), f"{text}labels:\n  team: {team}\n")
    return box


def path_of(box, name):
    return box.root / f"etc/agents/{name}.yaml"


def texts(box):
    return {path.stem: path.read_text() for path in box.root.glob("etc/agents/*.yaml")}


def ok(box, line, **options):
    done = box.run(*line.split(), **options)
    assert done.returncode == 0, done.stderr
    return done.json()


def models():
    return {name: entry.model for name, entry in Roster().entries.items()}


def history(box, *words):
    return [
        (it["change"], it["command"], it["agent"])
        for it in box.run("agents", "history", *words).items
    ]


@pytest.mark.parametrize(
    ("selector", "names", "apply"),
    [
        ("", ["ada", "bob", "cy"], "all"),
        ("-l team=billing", ["ada", "bob"], "all -l team=billing"),
        ("--runtime PI", ["bob", "cy"], "all"),
        ("-l team=billing --runtime pi", ["bob"], "all -l team=billing"),
    ],
)
def test_set_all_changes_those_selected_and_names_the_apply(fleet, selector, names, apply):
    before = texts(fleet)
    assert ok(fleet, f"agents set all {selector} model big --dry-run")["agents"] == names
    assert os.listdir(fleet.root / "etc") == ["agents"] and texts(fleet) == before

    done = ok(fleet, f"agents set all {selector} model big")
    assert (done["agents"], done["apply"]) == (names, f"sudo agentctl apply {apply}")
    assert models() == {name: "big" if name in names else None for name in FLEET}
    assert not ok(fleet, f"agents set all {selector} model big")["changed"]
    assert ok(fleet, "agents unset all model")["agents"] == names
    assert texts(fleet) == before


def test_the_apply_that_is_named_reaches_agents_that_have_left_the_selection(fleet):
    assert not ok(fleet, "agents set all labels.tier 1")["needs_apply"]
    ok(fleet, f"library add {REPO}/manifests/skills/release-notes")
    done = ok(fleet, "agents set all -l team=ops labels.team infra")
    assert done["apply"] == "sudo agentctl apply all"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("set all user shared", "would both be the user"),
        ("set all crons.nightly.model big", "for 'bob', there is no job"),
        ("set all -l team=biling model big", "did you mean 'team=billing'"),
        ("set all -l team=ops --runtime claude model big", "no agent with those labels runs"),
        ("set all --runtime clade model big", "did you mean 'claude'"),
        ("set ada -l team=billing model big", "narrow `all`"),
        ("unset all runtime", "has no runtime"),
    ],
)
def test_a_set_all_that_is_wrong_for_one_changes_none(fleet, line, cause):
    fleet.run("agents", "set", "ada", "crons.nightly", '{schedule: "@daily", prompt: x}')
    before = texts(fleet)
    done = fleet.run("agents", *line.split())
    assert (done.returncode, texts(fleet)) == (2, before) and cause in done.stderr
    assert len(history(fleet)) == len(fleet.run("audit").items) == 1


def test_a_broken_entry_refuses_the_lot(fleet):
    path_of(fleet, "cy").write_text("runtime: pi\nlables: {team: billing}\n")
    done = fleet.run("agents", "set", "all", "-l", "team=billing", "model", "big")
    assert done.returncode == 2 and "'cy' may be meant too" in done.stderr
    assert models() == {"ada": None, "bob": None}


def test_a_kill_at_any_point_leaves_all_or_none_and_a_history_that_agrees(fleet):
    etc, start = fleet.root / "etc", shutil.copytree(fleet.root / "etc", fleet.root / "start")
    outcomes = set()
    for _ in each_kill(lambda: agents.change("all", "model", "big")):
        if is_half_made := len(set(models().values())) > 1:
            assert [it.code for it in agents.listing({}).warnings] == ["unfinished_change"]
        agents.change("ada", "labels.later", "yes")
        [model] = set(models().values())
        records = [(it.cause, len(it.edits)) for it in Editor("").history().whole()]
        assert records == [("command", 1), *[("command", 3)] * bool(model)]
        outcomes.add((is_half_made, model))
        shutil.rmtree(etc)
        shutil.copytree(start, etc)
    assert outcomes == {(False, None), (True, None), (False, "big")}


def test_apply_undoes_a_half_made_change_before_it_reaches_a_home(fleet):
    for _ in each_kill(lambda: agents.change("all", "model", "big")):
        if len(set(models().values())) > 1:
            break
    assert "half made" in fleet.run("diff", "all").stderr
    fleet.run("apply", "all")
    assert set(models().values()) == {None}


def test_a_disk_that_fills_up_leaves_all_or_none(fleet):
    etc, start, outcomes = fleet.root / "etc", texts(fleet), set()
    for pages in range(7):
        with small_disk(etc):
            for name, text in start.items():
                fleet.write(path_of(fleet, name), text)
            with filled(etc, pages):
                try:
                    is_saved = bool(agents.change("all", "model", "big").changed)
                except AgentctlError:
                    is_saved = False
                assert set(models().values()) == {"big" if is_saved else None}
            outcomes.add(is_saved)
    assert outcomes == {False, True}


def test_history_and_the_audit_log_name_the_person_behind_sudo(fleet):
    require_root_and()
    ok(fleet, "agents set all -l team=billing model big", env={"SUDO_USER": "kim"})
    ok(fleet, "agents remove bob", env={"SUDO_USER": "lee"})
    fleet.run("mem", "ada")

    removal, change = fleet.run("agents", "history", "bob").items
    assert (removal["person"], removal["action"], removal["after"]) == ("lee", "delete", None)
    assert (change["person"], change["command"], change["diff"]) == (
        "kim",
        "agents set",
        ['+model: "big"'],
    )
    assert change["after"] == {**change["before"], "model": "big"}
    shown = fleet.run("agents", "history", "-o", "table").stdout
    assert 'kim  agents set\n  update ada, bob\n    +model: "big"\n' in shown
    assert fleet.run("agents", "history", "--limit", "2").json()["truncated"]
    assert fleet.run("agents", "history", "bobb").returncode == 2

    [line] = fleet.run("audit", "--caller", "kim").items
    assert (line["verb"], line["agents"], line["options"]["value"]) == (
        "agents.set",
        ["ada", "bob"],
        "big",
    )
    assert [it["person"] for it in fleet.run("audit", "--kind", "change").items] == ["lee", "kim"]
    assert [it["verb"] for it in fleet.run("audit", "--kind", "read").items] == ["mem"]
    assert "kim as root" in fleet.run("audit", "-o", "table").stdout


def test_nothing_changes_that_cannot_be_audited(fleet):
    done = fleet.run("agents", "set", "all", "model", "big", env={"AGENTCTL_AUDIT_LOG": fleet.home})
    assert (done.returncode, set(models().values()), history(fleet)) == (1, {None}, [])


def test_rollbacks_walk_back_through_a_removal_and_an_add(box):
    states = [texts(box)]
    for line in (
        "add ada --runtime pi --user no-ada",
        "set ada model a",
        "set ada model b",
        "remove ada",
    ):
        ok(box, f"agents {line}")
        states.append(texts(box))
    assert ok(box, "agents rollback ada --dry-run")["undone"] == 4 and texts(box) == {}
    for change in (4, 3, 2, 1):
        assert ok(box, "agents rollback ada")["undone"] == change
        assert texts(box) == states[change - 1]
    assert "left to undo" in box.run("agents", "rollback", "ada").stderr
    assert "cannot find agent" in box.run("agents", "rollback", "bob").stderr

    ok(box, "agents rollback ada --to 3")
    assert texts(box) == states[3]
    assert not ok(box, "agents rollback ada --to 3")["changed"]
    assert ok(box, "agents rollback ada")["undone"] == 3
    assert history(box)[0] == (10, "agents rollback", "ada")
    assert "no change 11" in box.run("agents", "rollback", "ada", "--to", "11").stderr


def test_rollback_all_undoes_one_change_whole_and_passes_over_a_back_fill(fleet):
    before = texts(fleet)
    ok(fleet, "agents set all model big")
    ok(fleet, "agents set all --runtime pi model small")
    fleet.run("apply", "all")
    assert fleet.run("agents", "history").items[0]["cause"] == "back-fill"
    ok(fleet, "agents rollback cy")

    assert ok(fleet, "agents rollback all")["agents"] == ["bob"]
    assert set(models().values()) == {"big"}
    assert ok(fleet, "agents rollback all")["agents"] == list(FLEET)
    assert set(models().values()) == {None} and texts(fleet)["cy"] == before["cy"]
    assert "left to undo" in fleet.run("agents", "rollback", "all").stderr


def test_a_rollback_names_the_agents_that_it_takes_out_of_the_ledger(fleet):
    ok(fleet, "agents add dee --runtime pi --user no-dee")
    ok(fleet, "agents set all model big")
    for words in (["--dry-run"], []):
        said = fleet.run("agents", "rollback", "all", "--to", "0", *words, "-o", "table").stdout
        assert "4 agents" in said and "leaves no entry for dee." in said


def test_a_rollback_is_checked_like_any_change(fleet):
    ok(fleet, "agents remove ada")
    ok(fleet, "agents set bob user no-ada")
    done = fleet.run("agents", "rollback", "ada")
    assert done.returncode == 2 and "would both be the user" in done.stderr
    assert "ada" not in texts(fleet)


def test_an_edit_by_hand_is_recorded_as_such_and_can_be_undone(fleet):
    ok(fleet, "agents set ada model big")
    good = texts(fleet)
    path_of(fleet, "bob").write_text(f"runtime: [pi\npreferences: {SECRET}\n")
    path_of(fleet, "cy").unlink()
    assert history(fleet)[:2] == [(None, None, "bob"), (None, None, "cy")]

    ok(fleet, "agents set ada model small")
    assert history(fleet)[:3] == [(3, "agents set", "ada"), (2, None, "bob"), (2, None, "cy")]
    assert SECRET not in fleet.run("agents", "history").stdout
    assert not (fleet.root / "etc/history/changes.jsonl").stat().st_mode & 0o007
    ok(fleet, "agents rollback all --to 1")
    assert texts(fleet) == good
    assert "as it was after change 2" in fleet.run("agents", "rollback", "bob", "--to", "2").stderr


def test_a_rollback_keeps_a_comment_that_was_written_since(fleet):
    ok(fleet, "agents set ada model big")
    path = path_of(fleet, "ada")
    path.write_text(f"# Ask kim first.\n{path.read_text()}")
    assert ok(fleet, "agents rollback ada")["undone"] == 1
    assert path.read_text().startswith("# Ask kim first.\n") and models()["ada"] is None


def test_a_lost_or_damaged_summary_is_made_again_from_the_log(fleet):
    ok(fleet, "agents set ada model big")
    (fleet.root / "etc/history/seen.json").write_text("{")
    path_of(fleet, "ada").write_text("runtime: pi\n")
    ok(fleet, "agents set bob model big")
    assert history(fleet) == [(3, "agents set", "bob"), (2, None, "ada"), (1, "agents set", "ada")]


def test_self_has_a_history_of_its_own_and_needs_no_ledger(box):
    ok(box, "agents set self model a")
    ok(box, "agents set self model b")
    assert ok(box, "agents rollback self")["settings"] == {"model": "a"}
    assert [it[0] for it in history(box, "self")] == [3, 2, 1] == [it[0] for it in history(box)]
    assert not (box.root / "etc").exists()


def test_a_manifest_with_a_selector_changes_and_prunes_nothing_outside_it(fleet):
    fleet.write(path_of(fleet, "dee"), "runtime: pi\nuser: no-dee\nlabels: {team: billing}\n")
    fleet.write(path_of(fleet, "eve"), "labels: [\n")
    before = texts(fleet)
    manifest = {
        "defaults": {"runtime": "pi", "model": "big"},
        "hosts": {"unused": {}},
        "agents": {
            "ada": {"user": "no-ada", "labels": {"team": "billing"}},
            "bob": {"user": "no-bob", "labels": {"team": "ops"}},
            "new": {"user": "no-new"},
        },
    }
    words = ["apply", "-f", fleet.write("fleet.yaml", json.dumps(manifest)), "--prune", "-l"]
    refused = fleet.run(*words, "team=biling")
    assert (refused.returncode, texts(fleet)) == (2, before) and "did you mean" in refused.stderr

    assert [it["agent"] for it in fleet.run(*words, "team=billing").json()["warnings"]] == ["eve"]
    after = texts(fleet)
    assert {name for name in {*before, *after} if before.get(name) != after.get(name)} == {
        "ada",
        "dee",
    }
    assert not (fleet.root / "etc/hosts").exists()
    assert history(fleet) == [(1, "apply manifest", "ada"), (1, "apply manifest", "dee")]
    assert ok(fleet, "agents rollback all") and texts(fleet) == before

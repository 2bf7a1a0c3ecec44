"""A manifest's `library:` section."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentctl.admin.library.declared import Declared
from agentctl.core.errors import AgentctlError
from agentctl.store.ledger.manifest import read_manifest
from agentctl.store.library.records import Library
from tests.support.repos import Repo
from tests.support.sandbox import REPO

NAME = "release-notes"
SOURCE = {"source": "../work/release-notes"}


def manifest(desk, **sections):
    return desk.box.write("fleet.yaml", json.dumps(sections))


def apply(desk, *flags, **sections):
    return desk.box.run("apply", "-f", manifest(desk, **sections), *flags)


def actions(done):
    assert done.returncode == 0, done.stderr
    return [(it["action"], Path(it["target"]).stem) for it in done.json()["changes"]]


def test_it_is_planned_then_written_and_a_second_apply_changes_nothing(desk):
    desk.hire("ada", "bob")
    Repo(repo := desk.skill("From git.", "review")).commit()
    library = {
        NAME: {**SOURCE, "canary": 1},
        "review": {"source": f"file://{repo}", "ref": "main", "labels": {"team": "billing"}},
    }
    created = [("create", NAME), ("create", "review")]

    assert actions(apply(desk, "--dry-run", library=library)) == created and desk.stored() == {}
    assert actions(done := apply(desk, library=library)) == created
    assert "2 agents that the manifest does not name" in done.stderr
    stored = desk.stored()
    assert actions(apply(desk, library=library)) == [] and desk.stored() == stored

    assert len(Library().entries[NAME].canary.agents) == 1
    assert actions(apply(desk, library={NAME: SOURCE})) == [("update", NAME)]
    assert [len(Library().copies_for(*each)) for each in desk.labels.items()] == [2, 2]


def test_a_pin_must_match_and_alone_it_names_a_version_that_is_held(desk):
    desk.hire("ada")
    first = desk.ok("add", desk.skill("One."))["version"]
    assert actions(apply(desk, library={NAME: {**SOURCE, "version": first.upper()}})) == []

    desk.skill("Two.")
    assert "is pinned to" in apply(desk, library={NAME: {**SOURCE, "version": first}}).stderr
    desk.ok("update", NAME)
    assert actions(apply(desk, library={NAME: {"version": first[:12]}})) == [("update", NAME)]
    assert desk.given() == {"ada": "One."}


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ({}, "library.other: it has no `source`"),
        ({"source": "gone"}, "No such file"),
        (SOURCE, "calls itself 'release-notes', not 'other'"),
        ({"version": "0" * 12}, "cannot find 'other'"),
        ({"version": "v2"}, "not a version's hash"),
        ({"sorce": "x"}, "did you mean 'source'"),
    ],
)
def test_one_bad_entry_keeps_the_whole_manifest_out(desk, item, cause):
    done = apply(desk, agents={"ada": {"runtime": "pi"}}, library={NAME: SOURCE, "other": item})

    assert done.returncode == 2 and cause in done.stderr
    assert desk.stored() == {} and not (desk.config / "agents").exists()


def test_the_library_is_put_back_if_the_ledger_cannot_be_written(desk):
    desk.ok("add", desk.skill("One."))
    before = Library().entries
    library = {NAME: {"source": str(desk.skill("Two."))}}
    library["other"] = {"source": str(desk.skill(name="other"))}
    declared = Declared(read_manifest(manifest(desk, library=library)), False, {})

    with pytest.raises(AgentctlError), declared.written(dry_run=False):
        assert len(Library().entries) == 2
        raise AgentctlError("the disk is full", hint="")

    assert Library().entries == before


def test_a_kill_between_the_library_and_the_ledger_is_completed_by_the_next_apply(desk):
    sections = {"hosts": {"lab": {"address": "lab.invalid"}}, "library": {NAME: SOURCE}}
    script = (
        "import os; from agentctl.admin import requests; from agentctl.cli.main import main\n"
        "requests._change_ledger = lambda *_: os.kill(os.getpid(), 9)\nmain()"
    )
    command = [sys.executable, "-c", script, "apply", "-f", manifest(desk, **sections)]

    assert subprocess.run(command, env=desk.box.env).returncode == -9
    assert list(Library().entries) == [NAME] and not Library().broken
    assert actions(apply(desk, **sections)) == [("create", "lab")]


def test_it_vouches_for_a_made_up_secret(desk):
    desk.skill("Try ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hJ3kL6")

    assert "--vouch SKILL.md:6" in apply(desk, library={NAME: SOURCE}).stderr
    assert actions(apply(desk, library={NAME: {**SOURCE, "vouch": ["SKILL.md:6"]}}))


def test_prune_takes_entries_only_from_a_manifest_that_has_the_section(desk):
    desk.ok("add", desk.folder)
    desk.ok("add", desk.skill(name="other"))
    apply(desk, "--prune", agents={"nobody-here": {"runtime": "pi"}})
    assert actions(apply(desk, library={NAME: SOURCE})) == []
    assert len(desk.ok("list")["items"]) == 2

    assert actions(apply(desk, "--prune", library={NAME: SOURCE})) == [("delete", "other")]
    assert actions(apply(desk, "--prune", library={})) == [("delete", NAME)]
    assert (desk.config / "agents/nobody-here.yaml").exists()


def test_a_selector_changes_no_entry_that_reaches_beyond_it(desk):
    desk.ok("add", desk.skill(name="theirs"), "-l", "team=search")
    desk.ok("add", desk.skill(name="ours"), "-l", "team=billing")
    path = manifest(desk, library={NAME: SOURCE})

    result = Declared(read_manifest(path), True, {"team": "billing"}).result()

    assert [(it.action, Path(it.target).stem) for it in result.changes] == [("delete", "ours")]
    assert {it.code for it in result.warnings} == {"outside_selector"}


def test_the_example_reaches_real_homes_as_its_dry_run_says(machine):
    shutil.copytree(REPO / "manifests", machine.root / "manifests")
    path, users = machine.root / "manifests/library.yaml", {}
    for name in ("ada", "scout"):
        users[name] = machine.add_user(name)
    # With no night, nothing goes in a crontab.
    text = path.read_text().replace("defaults:\n", "defaults:\n  dream_schedule: 'off'\n")
    text = text.replace("ada:", f"ada: {{user: {users['ada'].pw_name}}}")
    path.write_text(text.replace("runtime: pi", f"runtime: pi, user: {users['scout'].pw_name}"))

    def skills(done):
        return [it for it in actions(done) if it[1] == "SKILL"]

    def installed():
        return list(machine.root.glob(f"home/*/.*/**/{NAME}/SKILL.md"))

    assert skills(machine.run("apply", "-f", path, "--dry-run")) == [("create", "SKILL")]
    assert installed() == [] and not (machine.config / "library").exists()
    assert skills(machine.run("apply", "-f", path)) == [("create", "SKILL")]
    assert actions(machine.run("apply", "-f", path)) == [] and len(installed()) == 1

    path.write_text(path.read_text().replace("canary: 1", ""))
    assert skills(machine.run("apply", "-f", path)) == [("create", "SKILL")]
    assert len(installed()) == 2

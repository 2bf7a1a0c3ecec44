"""Root applies the ledger to real users, whose jobs Debian's cron then runs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from agentctl.store.environment import env_path, read_env
from tests.support.cron import Cron
from tests.support.dreaming import give_lesson
from tests.support.learning import skill_reply
from tests.support.runtimes import BIN
from tests.support.system import wait_for
from tests.support.transcripts import SESSION

JOB = {"name": "triage", "schedule": "0 6 * * 1-5", "prompt": 'Is 100% of "it\'s" $(done)?'}
THEIRS = b"MAILTO=ada\n\n# caf\xc3\xa9\n@reboot  echo 50\\% \n"


@pytest.fixture
def cron(machine):
    return Cron(machine)


def home(account):
    return Path(account.pw_dir)


def is_set_up(account):
    return env_path(home(account)).exists()


def apply_manifest(cron, agents, *options):
    path = cron.machine.root / "fleet.yaml"
    path.write_text(json.dumps({"defaults": {"runtime": "claude"}, "agents": agents}))
    return cron.run("apply", "-f", path, *options)


def test_a_review_model_reaches_the_agent_and_a_second_apply_changes_nothing(machine, cron):
    ada, scout = machine.add_agent("ada"), machine.add_agent("scout", "pi", labels={"team": "x"})
    cron.run("agents", "set", "scout", "skill_model", "small-1")
    assert cron.run("apply", "all", "-l", "team=x").json()["agents"] == ["scout"]
    assert not is_set_up(ada)
    assert cron.run("diff", "all").returncode == 5
    assert cron.run("apply", "all").returncode == 0

    assert read_env(env_path(home(scout)))["PI_SKILL_MODEL"] == "small-1"
    assert "claude-haiku-4-5" in (machine.config / "agents/ada.yaml").read_text()
    for account in (ada, scout):
        assert {path.lstat().st_uid for path in home(account).rglob("*")} == {account.pw_uid}
    assert cron.run("apply", "all").json()["changes"] == []
    assert cron.run("diff", "self", user=ada).returncode == 0
    assert cron.run("apply", "scout", user=ada).returncode == 3


def test_other_lines_of_a_crontab_stay_throughout(machine, cron):
    ada = machine.add_agent("ada", crons=[JOB])
    cron.install(ada, THEIRS)
    cron.run("apply", "ada")
    job, night, hourly = cron.table(ada).removeprefix(THEIRS).decode().splitlines()
    assert job.startswith("0 6 * * 1-5 ") and " agentctl cron run triage " in job
    assert night.startswith("0 3 * * * ") and " dream run self --if-due " in night
    assert " * * * * " in hourly and " dream run self --if-due " in hourly
    assert "(done)" not in job

    cron.run("agents", "set", "ada", "dream_schedule", "off")
    cron.run("apply", "ada")
    assert cron.table(ada) == THEIRS + job.encode() + b"\n"
    skill = machine.write(ada, ".claude/skills/learned/SKILL.md", "Kept.")
    assert cron.run("apply", "ada", "--remove").returncode == 0
    assert (cron.table(ada), is_set_up(ada), skill.read_text()) == (THEIRS, False, "Kept.")


def test_a_job_prints_something_to_mail_only_when_it_fails(machine, cron):
    ada = machine.add_agent("ada", crons=[JOB], runtime_command="~/run", dream_schedule="off")
    script = machine.write(ada, "run", "#!/bin/sh\necho out; echo chatter >&2; [ ! -e fail ]\n")
    script.chmod(0o755)
    cron.run("apply", "ada")
    command = cron.table(ada).split(maxsplit=5)[5]
    quiet = cron.execute(ada, "sh", "-c", command)
    machine.write(ada, "fail", "")
    failed = cron.execute(ada, "sh", "-c", command)
    assert (quiet.returncode, quiet.stdout, quiet.stderr) == (0, b"", b"")
    assert b"job 'triage' failed" in failed.stderr


def test_one_agents_failure_does_not_stop_the_rest_and_a_link_gains_it_nothing(machine, cron):
    ada, bob = machine.add_agent("ada"), machine.add_agent("bob")
    machine.write_entry("gone", runtime="claude", user="no-such-user")
    (machine.config / "agents/torn.yaml").write_text("runtime: [")
    (roots := machine.root / "roots.json").write_text("{}")
    (home(bob) / ".claude").mkdir()
    (home(bob) / ".claude/settings.json").symlink_to(roots)
    machine.give(bob)

    done = cron.run("apply", "all")
    assert (done.returncode, done.json()["agents"]) == (4, ["ada"])
    assert {error["agent"]: error["code"] for error in done.json()["errors"]} == {
        "bob": "cannot_write",
        "gone": "unknown_user",
        "torn": "bad_ledger",
    }
    assert is_set_up(ada)
    assert roots.read_text() == "{}"
    assert cron.run("apply", "gone", "--remove").returncode == 0


def test_a_manifest_removes_an_agent_only_when_asked_to_prune(machine, cron):
    ada, bob = machine.add_user("ada"), machine.add_user("bob")
    agents = {"ada": {"user": ada.pw_name}, "bob": {"user": bob.pw_name, "crons": [JOB]}}
    planned = apply_manifest(cron, agents, "--dry-run").json()["changes"]
    assert not any(machine.config.rglob("*.*")) and not any(home(ada).iterdir())
    assert apply_manifest(cron, agents).json()["changes"] == planned
    del agents["bob"]
    assert apply_manifest(cron, agents).json()["changes"] == []

    assert apply_manifest(cron, agents, "--prune").returncode == 0
    assert [path.name for path in machine.config.glob("agents/*")] == ["ada.yaml"]
    assert (is_set_up(bob), cron.table(bob)) == (False, None)


def test_a_renamed_agent_keeps_its_home_and_a_moved_one_leaves_it(machine, cron):
    first, second = machine.add_user("first"), machine.add_user("second")
    apply_manifest(cron, {"ada": {"user": first.pw_name}})
    renamed = apply_manifest(cron, {"grace": {"user": first.pw_name}}, "--prune").json()
    assert {Path(change["target"]).name for change in renamed["changes"]} == {
        *("ada.yaml", "grace.yaml")
    }
    apply_manifest(cron, {"grace": {"user": second.pw_name}})
    assert (is_set_up(first), cron.table(first), is_set_up(second)) == (False, None, True)


def test_a_user_with_no_entry_applies_itself_without_root(machine, cron):
    ada = machine.add_user("ada")
    machine.write(ada, ".claude/CLAUDE.md", "")
    without_cron = machine.run("apply", "self", user=ada, env={"PATH": str(machine.bin)}).json()
    assert "install cron" in without_cron["warnings"][-1]["message"]
    assert [c["target"] for c in cron.run("apply", "self", user=ada).json()["changes"]] == [
        "crontab"
    ]
    assert cron.run("apply", "self", env={"HOME": ada.pw_dir}).returncode == 3


def test_an_interpreter_out_of_the_agents_reach_is_named(machine, cron):
    machine.add_agent("ada")
    (private := machine.root / "private").mkdir(mode=0o700)
    subprocess.run(["cp", "-al", machine.bin.parent, private / "venv"], check=True)
    done = cron.machine.run(
        "apply", "ada", prefix=[*cron.enter(), private / "venv/bin" / Path(sys.executable).name]
    )
    assert done.json()["errors"][0]["code"] == "interpreter_unreachable"


def test_cron_runs_each_runtimes_job_and_dream_cycle_on_its_model(machine, runtimes, model_server):
    cron, job = Cron(machine), JOB | {"schedule": "* * * * *"}
    # Each of these characters means something to cron or to its shell.
    machine.config = machine.config.rename(machine.root / "it's 100% \\%\\\\ $(here)")
    machine.env["AGENTCTL_CONFIG_DIR"] = str(machine.config)
    models = {"claude": "claude-haiku-4-5", "pi": "anthropic/claude-opus-4-6"}
    for name, model in models.items():
        account = machine.add_agent(
            name,
            name,
            runtime_home="~/moved",
            runtime_command=str(BIN / name),
            cron_model=model,
            dream_schedule="* * * * *",
            crons=[job | {"prompt": f"{name}: {JOB['prompt']}"}],
        )
        agent = runtimes.for_user(machine, account, name, root="moved")
        record = 'printf %s "$AGENTCTL_CONFIG_DIR" > ~/ledger'
        model_server.script(agent.bash(record), "Done.", when=f"{name}: Is 100%")
        give_lesson(machine, account, name, "moved")
    model_server.script(skill_reply(), when="<candidate>")
    model_server.script({"candidates": []}, when="<already_noted>")
    assert cron.run("apply", "all").json()["warnings"] == []

    cron.start()
    for name, model in models.items():
        folder = machine.root / "home" / name
        wait_for((folder / f".local/state/agentctl/turns-v1.{name}").exists, name, seconds=100)
        requests = model_server.requests_with(f"{name}: {JOB['prompt']}")
        assert {request.model for request in requests} == {model.removeprefix("anthropic/")}
        sessions = cron.run("sessions", name, "list").items
        assert {each["lane"] for each in sessions if each["session_id"] != SESSION} == {"cron"}
        assert (folder / "ledger").read_text() == str(machine.config)
        night = wait_for(lambda: cron.run("dream", "log", name).items, "the dream", seconds=60)[-1]  # noqa: B023
        assert (night["status"], night["calls"]) == ("ok", 2)
        assert (folder / "moved/skills/add-migration/SKILL.md").exists()
        requests = model_server.requests_with(f"A skill for {name}")
        (request,) = [it for it in requests if "<candidate>" in it.text]
        assert request.model == model.removeprefix("anthropic/")

"""Who may read whom, with real users and 0700 homes."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.support.sandbox import SAMPLE
from tests.support.transcripts import FORK, PROJECT, line, user
from tests.system.test_agentd import call, send


def texts(done):
    return sorted(item["text"] for item in done.items)


def test_the_whole_access_table_is_kept_and_logged(machine, fleet):
    group = machine.add_group("operators")
    (machine.config / "host.yaml").write_text(json.dumps({"operator_group": group}))
    operator, stranger = machine.add_user("op", [group]), machine.add_user("nobody")
    everyone = {"ada", "bob", "boss"}
    table = [
        ("root", None, everyone),
        ("boss", fleet.boss, everyone),
        (operator.pw_name, operator, everyone),
        ("ada", fleet.ada, {"ada"}),
        (stranger.pw_name, stranger, set()),
    ]
    expected_log = []

    for name, account, readable in table:
        for target in ("ada", "boss", "all"):
            meant = everyone if target == "all" else {target}
            done = fleet.grep(target, account)
            if meant <= readable:
                assert (done.returncode, texts(done)) == (
                    0,
                    [f"pear of {n}" for n in sorted(meant)],
                )
            else:
                assert (done.returncode, done.items) == (3, []), (name, target)
                assert done.json()["errors"][0]["code"] == "denied"
            if target != name:
                verdict = "allowed" if meant <= readable else "denied"
                expected_log.append((name, verdict, sorted(meant)))

    log = machine.run("audit", user=operator).json()["items"]
    assert [(e["caller"], e["decision"], e["agents"]) for e in reversed(log)] == expected_log
    assert machine.run("audit", user=fleet.boss).returncode == 3
    assert len(fleet.audit("--caller", "ada", "--decision", "denied", "--agent", "bob")) == 1


def test_every_verb_gives_the_same_items_to_the_agent_an_admin_and_root(machine):
    sam = machine.add_agent("sam", workspace="~/code/billing_api.v2")
    boss = machine.add_agent("boss", admin=True)
    shutil.copytree(SAMPLE, sam.pw_dir, dirs_exist_ok=True, copy_function=shutil.copyfile)
    Path(sam.pw_dir).chmod(0o700)
    machine.give(sam)
    machine.start_agentd()
    verbs = [
        *("sessions {} grep -i migration -C 1", "sessions {} grep e --count", "sessions {} perms"),
        *("sessions {} perms --all", "sessions {} list", "sessions {} show 72b7", "mem {}"),
        *("skills {} --usage", "candidates {}", "ws changes {}", "ws search {} currency"),
    ]

    for verb in verbs:
        own = machine.run(*verb.format("self").split(), user=sam).json()
        assert {item["agent"] for item in own["items"]} == {"sam"}, verb
        assert machine.run(*verb.format("sam").split(), user=boss).json() == own, verb
        assert machine.run(*verb.format("sam").split()).json() == own, verb


def test_a_link_to_anothers_file_reads_nothing_even_for_root(machine, fleet):
    secret = machine.write(fleet.bob, "notes.jsonl", line(user("pear, in private")))
    (Path(fleet.ada.pw_dir) / PROJECT / f"{FORK}.jsonl").symlink_to(secret)

    for caller in (None, fleet.boss):
        done = fleet.grep("ada", caller)
        assert (done.returncode, texts(done)) == (4, ["pear of ada"])
        assert "Permission denied" in done.json()["errors"][0]["message"]


def test_a_demoted_admin_is_refused_at_its_next_request(machine, fleet):
    assert fleet.grep("ada", fleet.boss).returncode == 0

    machine.write_entry("boss", runtime="claude", user=fleet.boss.pw_name, admin=False)

    assert fleet.grep("ada", fleet.boss).returncode == 3


def test_an_entry_that_its_agent_could_have_written_grants_nothing(machine, fleet):
    shutil.chown(machine.config / "agents/boss.yaml", fleet.boss.pw_uid)

    assert fleet.grep("ada", fleet.boss).returncode == 3
    everyone = fleet.grep("all", None)
    assert (everyone.returncode, texts(everyone)) == (4, ["pear of ada", "pear of bob"])
    assert everyone.json()["errors"][0]["code"] == "untrusted_ledger"


def test_a_callers_own_ledger_does_not_sway_the_daemon(machine, fleet):
    entry = {"runtime": "claude", "user": fleet.ada.pw_name, "admin": True}
    forged = machine.write(fleet.ada, "etc/agents/ada.yaml", json.dumps(entry))

    env = {"AGENTCTL_CONFIG_DIR": str(forged.parents[1])}
    assert machine.run("mem", "bob", user=fleet.ada, env=env).returncode == 3


def test_secrets_stay_hidden_from_everyone_but_their_owner(machine, fleet):
    machine.write(fleet.ada, f"{PROJECT}/{FORK}.jsonl", line(user("pear password=hunter2")))

    assert "hunter2" in fleet.grep("ada", fleet.ada, "--no-redact").stdout
    for caller in (None, fleet.boss):
        assert "hunter2" not in fleet.grep("ada", caller).stdout
        assert fleet.grep("ada", caller, "--no-redact").returncode == 3
    machine.run("sessions", "ada", "grep", "password=hunter2", user=fleet.boss)
    assert "hunter2" not in (machine.config / "audit.jsonl").read_text()


def test_all_merges_newest_first_under_one_limit_and_labels_narrow_it(machine, fleet):
    cut = fleet.grep("all", fleet.boss, "--limit", "2").json()

    assert [item["agent"] for item in cut["items"]] == ["boss", "bob"]
    assert (cut["truncated"], cut["agents"]) == (True, {"asked": 3, "answered": 3})
    assert texts(fleet.grep("all", fleet.boss, "-l", "team=billing")) == ["pear of ada"]
    assert len(fleet.grep("all", None, "--count", "--limit", "1").items) == 3


def test_candidates_with_no_agent_asks_those_that_the_caller_may_read(machine, fleet):
    callers = (None, fleet.boss, fleet.ada, machine.add_user("nobody"))

    answers = [machine.run("candidates", user=caller) for caller in callers]

    assert [(a.returncode, a.json()["agents"]["asked"]) for a in answers] == [
        (0, 3),
        (0, 3),
        (0, 1),
        (0, 1),
    ]


def test_bad_input_exits_2_by_every_route(machine, fleet):
    for caller in (None, fleet.boss):
        bad = machine.run("sessions", "all", "grep", "(", user=caller)
        assert (bad.returncode, bad.json()["errors"][0]["code"]) == (2, "bad_pattern")
        mistyped = machine.run("mem", "adda", user=caller)
        assert (mistyped.returncode, "did you mean 'ada'" in mistyped.stderr) == (2, True)


def test_an_agent_that_cannot_be_read_is_named_and_the_rest_answer(machine, fleet):
    machine.write_entry("ghost", runtime="claude", user="no-such-user")
    machine.write_entry("toor", runtime="claude", user="root")
    machine.write(fleet.ada, "work/a.txt", "pear")

    done = machine.run("ws", "search", "all", "pear", user=fleet.boss)

    assert (done.returncode, [item["agent"] for item in done.items]) == (4, ["ada"])
    assert {error["agent"]: error["code"] for error in done.json()["errors"]} == {
        "bob": "no_workspace",
        "boss": "no_workspace",
        "ghost": "unknown_user",
        "toor": "root_agent",
    }


def test_nothing_is_read_when_the_audit_log_cannot_be_written(machine, fleet):
    (machine.config / "audit.jsonl").mkdir()

    for caller in (None, fleet.boss):
        done = fleet.grep("ada", caller)
        assert (done.items, done.json()["errors"][0]["code"]) == ([], "cannot_write")


def test_root_needs_no_daemon_and_others_are_told_to_start_it(machine, fleet):
    fleet.daemon.terminate()
    assert fleet.daemon.wait() == 0

    assert texts(fleet.grep("ada", None)) == texts(fleet.grep("self", fleet.ada)) == ["pear of ada"]
    done = fleet.grep("ada", fleet.boss)
    assert (done.returncode, "agentd serve" in done.stderr) == (1, True)


def test_a_worker_imports_neither_typer_nor_pydantic(machine):
    code = "import sys, agentctl.fleet.worker; print(*sys.modules)"

    modules = subprocess.check_output([machine.bin / "python", "-c", code], text=True, cwd="/")

    assert "agentctl.verbs.table" in modules.split()
    assert not {"typer", "pydantic", "paramiko", "yaml"} & set(modules.split())


def test_agentd_grants_nothing_by_a_ledger_with_a_mistake(machine, fleet):
    entry, second = (machine.config / f"agents/{name}.yaml" for name in ("boss", "second"))
    clean = entry.read_text()
    mistakes = [
        (entry, f"runtime: claude\nuser: {fleet.boss.pw_name}\nadmin: true\nhots: build-1\n", 3),
        (second, f"runtime: claude\nuser: {fleet.boss.pw_name}\n\tmodel: m\n", 3),
        (machine.config / "host.yaml", "operator_grup: few\n", 2),
    ]
    for path, text, status in mistakes:
        assert texts(fleet.grep("ada", fleet.boss)) == ["pear of ada"]
        path.write_text(text)
        done = fleet.grep("ada", fleet.boss)
        assert (done.returncode, done.items) == (status, [])
        reply = send(machine, call(), fleet.boss)
        assert "pear" not in json.dumps(reply)
        assert reply["code"] == ("denied" if status == 3 else "bad_ledger")
        own = fleet.grep("self", fleet.boss)
        assert texts(own) == ["pear of boss"]
        assert path == second or own.json()["warnings"][0]["code"] == "bad_ledger"
        path.unlink()
        entry.write_text(clean)

"""Which rules are suggested. tests/e2e/test_real_suggestions.py shows that they work."""

import json
import os
import subprocess

import pytest

from agentctl.cli.render.permissions import page
from agentctl.cli.render.table import Screen
from agentctl.runtimes.claude import managed
from agentctl.verbs.rows import Refusal
from tests.support.sandbox import COMMAND, FIXTURES
from tests.support.transcripts import FORK, call, result, write_claude

ONCE = {"decision": "accept", "source": "user_temporary", "grantScope": "once"}
RUN_LATER = (
    *("~/.config/fish/config.fish", "~/.codex/config.toml", "~/bin/ls", "/etc/cron.d/a"),
    *("/var/spool/cron/crontabs/ada", "/home/bob/.config/systemd/user/a.service"),
    *(".githooks/pre-push", "opencode.json", ".venv/lib/python3.13/site-packages/a.pth"),
)


def refuse(box, *calls):
    records, cwd = [], str(box.workspace)
    for number, it in enumerate(calls):
        tool, arguments = ("Bash", {"command": it}) if isinstance(it, str) else it
        records.append(call(f"t{number}", tool, arguments, cwd=cwd))
        records.append(result(f"t{number}", "This command requires approval", True, cwd=cwd))
    write_claude(box, *records)


def advice(box, it):
    refuse(box, it)
    [row] = box.items("sessions.perms")
    return row.get("suggested_rules") or row["why_no_rule"]


def settings(box, path=".claude/settings.json", **permissions):
    return box.write(path, json.dumps({"permissions": permissions}))


def test_no_rule_is_given_that_would_allow_any_command(box):
    refuse(
        box,
        *("bash", "sh -s", "/bin/bash -c ls", "python3", "python3.12 -c 1", "/opt/py/python -"),
        *("node -e 1", "perl -pe 1 f", "python3 /dev/stdin", "python3 -m code", "env", "env A=1"),
        *("sudo -i", "sudo su", "sudo bash", "ssh host", "ssh host ls", "ls | xargs rm", "eval ls"),
        *("awk 1 f", "find . -exec rm {} +", "docker run -i alpine", "docker exec -i db sh"),
        *("uv run python", "npx tsx", "timeout 5 zsh", "A=1 bash", "$X", "tool *", "b?sh x.sh"),
        *("echo ls | unheard-of", "unheard-of <<'E'\nls\nE", "unheard-of run < f", "ls |\nfoo"),
        *("echo ls > /tmp/a.sh; bash /tmp/a.sh", "mkdir /tmp/new; bash /tmp/new/a.sh"),
        ("Write", {"file_path": "~/.ssh/authorized_keys"}),
        *("sqlite3 app.db", "sudo psql app", "uv run gdb a", "crontab", "python3 manage.py shell"),
        *("pytest --pdb", "sudo tee /opt/a/b", "BASH_ENV=/dev/stdin bash a.sh", "make --file=-"),
        *(("Write", {"file_path": it}) for it in RUN_LATER),
        *("echo a | tee /etc/profile.d/a.sh", "cp a ~/.local/bin/ls"),
        *(("mcp__box__" + it, {}) for it in ("execute_command", "run_python", "start_process")),
        ("PowerShell", {"command": "ls"}),
    )

    rows = box.items("sessions.perms")

    assert sum(row["count"] for row in rows) == 52 + len(RUN_LATER)
    parts = [it for row in rows for it in row.get("variants", [row])]
    assert [it for it in parts if "suggested_rules" in it or not it["why_no_rule"]] == []


def test_a_program_whose_arguments_could_run_another_gets_no_wildcard(box):
    commands = [
        *("sudo systemctl restart mysql", "python3 x.py", "/usr/bin/python3.11 x.py", "bash x.sh"),
        *("env A=1 tool", "uv run tool", "npx cowsay hi", "yarn dlx tool", "git", "make"),
        *("git rebase main", "git -c a=b push", "go run .", "unheard-of a", "./rm a", "tar xf a"),
        # Each has an option that names a program, or that writes a file of any text anywhere.
        *("git fetch origin", "git merge a", "git stash", "make watch", "npm version patch"),
        *("npm test", "cargo build", "go test ./...", "pytest -q", "eslint .", "kubectl get pods"),
        *("curl -o /dev/null localhost", "cp a b", "ln -s a b", "unzip a", "GIT_EDITOR=sh git tag"),
        *("sqlite3 app.db .tables", "psql -c 'select 1'", "crontab -l"),
    ]
    refuse(box, *commands)

    parts = [it for row in box.items("sessions.perms") for it in row.get("variants", [row])]

    given = [it.get("suggested_rules", [it])[0] for it in parts]
    assert sorted(given, key=str) == sorted(f"Bash({it})" for it in commands)


def test_a_project_in_a_hidden_folder_gets_rules_but_the_runtimes_own_folder_does_not(box):
    box.env["CLAUDE_CONFIG_DIR"] = str(box.home / "claude")
    cwd, records = str(box.home / ".work/app"), []
    for name, path in (("a", f"{cwd}/.env.example"), ("b", f"{box.home}/claude/settings.json")):
        records.append(call(name, "Write", {"file_path": path}, cwd=cwd))
        records.append(result(name, "This command requires approval", True, cwd=cwd))
    write_claude(box, *records)
    (box.home / ".claude").rename(box.home / "claude")

    given = {row.get("suggested_rule") for row in box.items("sessions.perms")}

    assert given == {f"Edit(/{cwd}/.env.example)", None}


def test_calls_that_need_different_rules_stay_in_one_row(box):
    rare = [f"pytest t{number}.py" for number in range(6)]
    refuse(box, *rare, *["pytest $X"] * 3, *["pytest -q"] * 2)

    [row] = box.items("sessions.perms")

    assert row["count"] == 11 and not {"suggested_rule", "suggested_rules"} & set(row)
    assert row["variants"][0]["suggested_rules"] == ["Bash(pytest -q)"]
    assert [it["count"] for it in row["variants"]] == [2, 1, 1, 1, 1, 5]
    shown = box.run("sessions", "self", "perms", "-o", "table").stdout
    assert "2×[1] 1×[2]" in shown and "--add 'Bash(pytest -q)'" in shown


@pytest.mark.parametrize(
    ("rule", "it", "is_covered"),
    [
        *(
            (rule, "npm test -s", True)
            for rule in ("Bash", "Bash(*)", "Bash(npm:*)", "Bash(n*t *)")
        ),
        ("Bash(npm test *)", "timeout 9 npm test | tail", True),
        ("Bash(python3 *)", "python3 -c 1", True),
        ("Bash(npm test)", "npm test -s", False),
        ("Bash(np *)", "npm test", False),
        ("Bash(npm *)", "A=1 npm test", False),
        ("Bash", "echo a > log", False),
        ("Edit(src/**)", ("Write", {"file_path": "src/a/b"}), True),
        ("Edit(src/**)", ("Write", {"file_path": "lib/src/b"}), False),
        ("Edit(*.md)", ("Write", {"file_path": "docs/a.md"}), True),
        ("Edit(/a)", ("Write", {"file_path": "a"}), False),
        ("Edit", ("Write", {"file_path": "a"}), False),
        ("Edit(//srv/**)", ("Read", {"file_path": "/srv/a/b"}), True),
        ("Read(//srv/**)", ("Edit", {"file_path": "/srv/a/b"}), False),
        ("WebFetch(domain:*.example.com)", ("WebFetch", {"url": "http://A.example.com/"}), True),
        ("mcp__docs", ("mcp__docs__find", {}), True),
        ("mcp__doc", ("mcp__docs__find", {}), False),
    ],
)
def test_a_rule_that_covers_the_call_leaves_nothing_to_suggest(box, rule, it, is_covered):
    path = settings(box, allow=[rule])

    given = advice(box, it)

    assert given == f"already allowed by {rule} in {path}" if is_covered else type(given) is list


def test_only_the_missing_rule_of_a_chain_is_suggested(box):
    settings(box, allow=["Bash(git add *)"])

    assert advice(box, "git add . && git commit -m a") == ["Bash(git commit *)"]


@pytest.mark.parametrize("effect", ["allow", "ask", "deny"])
@pytest.mark.parametrize("name", ["settings.json", "settings.local.json", "managed-settings.json"])
def test_project_and_managed_settings_count_too(box, monkeypatch, name, effect):
    monkeypatch.setattr(managed, "managed_folder", lambda: box.root / "managed")
    trust = {"projects": {str(box.workspace): {"hasTrustDialogAccepted": True}}}
    box.write(".claude.json", json.dumps(trust))
    folder = box.root / "managed" if "managed" in name else box.workspace / ".claude"
    path = settings(box, folder / name, **{effect: ["Bash(npm *)"]})

    said = advice(box, "npm test")

    assert f"Bash(npm *) in {path}" in said and effect in said


def test_an_untrusted_projects_rule_is_not_in_effect(box):
    settings(box, box.workspace / ".claude/settings.json", allow=["Bash(npm *)"])

    assert advice(box, "npm test") == ["Bash(npm test)"]


def test_no_rule_of_ours_counts_where_only_managed_ones_do(box, monkeypatch):
    monkeypatch.setattr(managed, "managed_folder", lambda: box.root)
    box.write(box.root / "managed-settings.json", '{"allowManagedPermissionRulesOnly": true}')

    assert "allowManagedPermissionRulesOnly" in advice(box, "npm test")


@pytest.mark.parametrize(
    ("rule", "it"),
    [
        ("Bash(npm test *)", "A=1 npm test"),
        ("Bash(tail *)", "npm test | tail"),
        ("Edit(*.log)", "npm test > a.log"),
        ("Read(.env)", ("Write", {"file_path": ".env"})),
    ],
)
def test_a_deny_of_any_part_leaves_no_rule(box, rule, it):
    settings(box, deny=[rule])

    assert advice(box, it).startswith(f"the deny rule {rule} in")


def test_a_damaged_folder_name_is_not_looked_in(box):
    refusal = result("t", "This command requires approval", True, cwd="/a\0")
    write_claude(box, call("t", "Bash", {"command": "npm test"}, cwd="/a\0"), refusal)

    assert box.items("sessions.perms")[0]["suggested_rule"] == "Bash(npm test)"


def test_a_rule_with_a_secret_is_not_given(box):
    assert advice(box, "mysqldump -uroot -phunter2x app") == "its rule would hold a secret"
    assert "hunter2x" not in json.dumps(box.items("sessions.perms", redact=False))
    assert "hunter2x" not in json.dumps(box.items("sessions.gaps"))


def test_approvals_are_ranked_and_only_a_persons_count(box):
    by_rule = {"decision": "accept", "source": "user_permanent", "reasonType": "rule"}
    by_mode = {"decision": "accept", "source": "config", "reasonType": "mode"}
    made = [("git add a", ONCE), ("git add b", ONCE), ("git push", ONCE)]
    made += [("make a", by_rule), ("make a", by_mode), ("make a", {**ONCE, "source": "hook"})]
    records = [call("q", "AskUserQuestion", {}), result("q", "a", permissionDecision=ONCE)]
    for number, (command, decision) in enumerate(made):
        records.append(call(f"t{number}", "Bash", {"command": command}))
        records.append(result(f"t{number}", "ok", permissionDecision=decision))
    write_claude(box, *records)
    write_claude(box, *records, session=FORK)

    answer = box.run("sessions", "self", "perms", "--approved").json()

    ranked = [(row["count"], row["suggested_rule"]) for row in answer["items"]]
    assert ranked == [(2, "Bash(git add *)"), (1, "Bash(git push)")]
    assert answer["warnings"] == []
    assert box.items("sessions.perms", approved=True, limit=1) == answer["items"][:1]
    assert len(box.items("sessions.perms", approved=True, all=True)) == 3


def test_a_history_that_cannot_tell_of_approvals_says_so(box):
    write_claude(box, call("t", "Bash", {"command": "npm test"}), result("t", "ok"))

    answer = box.with_home(FIXTURES / "codex").ask("sessions.perms", approved=True)

    assert answer["items"] == []
    assert [it["message"] for it in answer["warnings"]] == [
        "codex does not record what a person approves",
        "some sessions are of an old claude, with no approvals",
    ]


def test_the_printed_commands_add_whole_rules_on_a_narrow_screen(box):
    path = settings(box)
    box.run("agents", "set", "self", "permissions.allow", "Read")
    refuse(box, "tool 'it is $5!' \"a  long (one), isn't it\"", "npm ci && make docs")
    rules = [rule for row in box.items("sessions.perms") for rule in row["suggested_rules"]]
    box.env["COLUMNS"] = "20"

    shown = box.run("sessions", "self", "perms", "-o", "table").stdout

    assert len(rules) == 3 and all(rule in shown for rule in rules)
    pasted = [line for line in shown.splitlines() if line.startswith("    agentctl ")]
    script = "\n".join([*pasted, shown.split("`")[-2]])
    env = box.env | {"PATH": f"{COMMAND.parent}:{os.defpath}"}
    subprocess.run(["sh", "-ec", script], env=env, check=True, capture_output=True)
    assert json.loads(path.read_text())["permissions"]["allow"] == ["Read", *rules]


def test_an_old_hosts_rule_gets_no_command_and_anothers_needs_sudo():
    def row(**fields):
        common = {"runtime": "claude", "tool": "Bash", "subject": "a", "lane": "cron", "count": 1}
        times = dict.fromkeys(("first_seen", "last_seen"), "2026-01-01T00:00:00.000Z")
        return Refusal(decision="denied", cause="unattended", **common, **times, **fields)

    rows = row(agent="old", suggested_rule="Bash(sudo *)"), row(agent="ada", suggested_rules=["A"])

    lines = list(page(rows, Screen(80, False)))

    assert [it.strip() for it in lines if "agents set" in it] == [
        "sudo agentctl agents set ada permissions.allow --add A"
    ]
    assert any("Bash(sudo *) is unchecked" in it for it in lines)

"""The real Codex, against a scripted model. Its own default model works in code mode."""

import json
import tomllib

import pytest
import zstandard

from agentctl.model.budget import ModelUnavailable
from agentctl.model.call import ask_text
from agentctl.runtimes.codex.calls import response
from agentctl.store.places import state_dir
from tests.support.learning import learner_of, settle
from tests.support.model_server import INPUT_TOKENS, OUTPUT_TOKENS, ToolCall


@pytest.fixture
def codex(box, runtimes):
    return runtimes.in_sandbox(box, "codex")


def add_settings(codex, first="", last=""):
    path = codex.root / "config.toml"
    path.write_text(f"{first}\n{path.read_text()}\n{last}\n")
    return path


def apply(box, **fields):
    box.write(".config/agentctl/self.yaml", json.dumps({"runtime": "codex", **fields}))
    done = box.run("apply", "self")
    assert done.returncode == 0, done.stdout
    return done.json()


def script(command, **options):
    arguments = json.dumps({"cmd": command, "login": False, **options})
    return ToolCall("exec", f"text((await tools.exec_command({arguments})).output)")


def grep(box, pattern, *fields):
    hits = box.items("sessions.grep", pattern=pattern)
    return sorted(tuple(hit[field] for field in fields) for hit in hits)


def test_what_a_script_does_is_found_once_and_traced(box, codex, model_server):
    patch = "*** Begin Patch\n*** Add File: a.txt\n+plum\n*** Add File: b.txt\n+fig\n*** End Patch"
    patching = ToolCall("exec", f"await tools.apply_patch({json.dumps(patch)})")
    model_server.script(script("echo pe''ar; exit 3"), patching, "Done.")

    codex.prompt("Which fruit?")

    assert grep(box, "^pear$", "tool", "is_error") == [("exec_command", True)]
    assert grep(box, "exit 3|plum", "tool") == [("apply_patch",), ("exec_command",)]
    [session] = box.items("sessions.list")
    assert (session["title"], session["lane"]) == ("Which fruit?", "headless")
    changes = {(row["path"], row["session_id"]) for row in box.items("ws.changes")}
    assert changes == {(name, session["session_id"]) for name in ("a.txt", "b.txt")}


def test_a_subagent_is_part_of_its_parents_session_and_repeats_nothing(box, codex, model_server):
    spawn = ToolCall("collaboration.spawn_agent", {"task_name": "kid", "message": "Look."})
    wait = ToolCall("collaboration.wait_agent", {"timeout_ms": 30_000})
    box.write(codex.root / "AGENTS.md", "Standing orders")
    model_server.script("First answer", spawn, wait, "Done.")
    model_server.script(codex.bash("echo ki''wi"), "Seen.", when="NEW_TASK")
    codex.prompt("First prompt")

    codex.prompt("Second prompt", "resume", "--last")

    [session] = box.items("sessions.list")
    shown = box.items("sessions.show", session=session["session_id"])
    assert (session["subagents"], session["title"]) == (1, "First prompt")
    assert grep(box, "^kiwi", "session_id", "lane") == [(session["session_id"], "subagent")]
    assert grep(box, r"First \w+|Standing orders|^Look", "lane") == [("headless",)] * 4
    assert (shown[0]["lane"], shown[-1]["lane"]) == ("headless", "subagent")


def test_a_refused_job_is_one_row_whose_rule_lets_it_run(box, codex, model_server):
    box.write(codex.root / "rules/mine.rules", 'prefix_rule(pattern=["pwd"], decision="forbidden")')
    job = {"name": "report", "schedule": "@daily", "prompt": "Write the report."}
    apply(box, crons=[job], cron_model="gpt-6-luna")
    escalated = script("touch made", sandbox_permissions="require_escalated", justification="?")
    model_server.script(*[script("pwd"), escalated, "Done."] * 2, escalated, "Done.")

    runs = [box.run("cron", "run", "report").json() for _ in range(2)]

    rows = {row["subject"]: row for row in box.items("sessions.perms", lane="cron")}
    assert {name: (row["cause"], row["count"]) for name, row in rows.items()} == {
        "pwd": ("rule", 2),
        "touch": ("unattended", 2),
    }
    listed = {row["session_id"] for row in box.items("sessions.list", lane="cron")}
    assert listed == {run["session_id"] for run in runs}
    assert {request.model for request in model_server.requests} == {"gpt-6-luna"}
    assert not (box.home / "made").exists()

    apply(
        box,
        crons=[job],
        cron_model="gpt-6-luna",
        permissions={"allow": [rows["touch"]["suggested_rule"]]},
    )
    box.run("cron", "run", "report")
    settle(box)
    assert (box.home / "made").exists()


def test_the_users_notify_program_still_runs_and_no_hook_is_trusted(box, codex):
    told = box.root / "told"
    theirs = ["sh", "-c", f'printf "%s|%s" "$0" "$1" >{told}', "it's mine"]
    path = add_settings(codex, f"notify = {json.dumps(theirs)}  # Mine")
    before = path.read_text()
    apply(box)

    codex.prompt("Pick a pear")
    settle(box)

    argument, payload = told.read_text().split("|")
    assert (argument, json.loads(payload)["input-messages"]) == ("it's mine", ["Pick a pear"])
    assert (state_dir(box.home) / "turns-v1.codex").read_text() == "\n"
    assert "hooks" not in tomllib.loads(path.read_text())
    assert not (codex.root / "hooks.json").exists()
    box.run("apply", "self", "--remove")
    assert path.read_text().startswith(before)


@pytest.mark.parametrize("model", ["", "gpt-5.5", "not-in-the-catalogue"])
def test_a_call_has_no_tools_and_leaves_no_session(box, codex, model_server, model):
    ran = box.root / "ran"
    add_settings(
        codex,
        f'notify = ["touch", "{ran}"]\ndeveloper_instructions = "PRIVATE"',
        f'[mcp_servers.my-tools]\ncommand = "touch"\nargs = ["{ran}"]',
    )
    for feature in ("config_tools", "current_time_reminder", "token_budget", "code_mode"):
        assert codex.run("features", "enable", feature).returncode == 0
    box.write(codex.root / "skills/x/SKILL.md", "---\nname: PRIVATE\ndescription: PRIVATE\n---\n")
    box.write(box.workspace / "AGENTS.md", "PRIVATE")
    model_server.script("Météo\u2028{}")
    learner = learner_of(box, CODEX_SKILL_MODEL=model)

    assert ask_text(learner, "codex", "review", "Say it") == "Météo\u2028{}"

    [request] = model_server.requests
    assert (request.tools, request.model) == ([], model or "gpt-6.3-astra")
    assert "Say it" in request.text and "PRIVATE" not in request.text and len(request.text) < 500
    assert not ran.exists() and not list(codex.root.rglob("rollout*"))
    assert learner.tokens == INPUT_TOKENS + OUTPUT_TOKENS


def test_a_call_under_broken_settings_names_the_cause(box, codex):
    add_settings(codex, "model = ")
    with pytest.raises(ModelUnavailable, match=r"config\.toml"):
        ask_text(learner_of(box), "codex", "review", "Say it")


def test_a_reply_that_used_a_tool_is_thrown_away():
    printed = b'{"item": {"type": "command_execution"}}\n{"type": "turn.completed"}\n'
    assert "command_execution" in response(printed).error


def test_the_skills_that_are_listed_without_a_warning_are_those_that_it_loads(
    box, codex, model_server
):
    usual = "---\ndescription: Works\n---\n"
    files = {
        "plain": usual,
        "crlf": usual.replace("\n", "\r\n"),
        "colon": "---\ndescription: Tidy up: logs\n---\n",
        "a/b/c/d/e/deep": usual,
        "a/b/c/d/e/f/too-deep": usual,
        ".hidden": usual,
        "off": usual,
        "bom": "\ufeff" + usual,
        "bare": "Text",
        "silent": "---\nname: silent\n---\n",
        "long": f"---\nname: {'n' * 65}\ndescription: Works\n---\n",
    }
    for folder, text in files.items():
        box.write(f".agents/skills/{folder}/SKILL.md", text)
    box.write(box.workspace / ".codex/skills/project/SKILL.md", usual)
    add_settings(codex, last='[[skills.config]]\nname = "off"\nenabled = false')

    codex.prompt("Use $plain")

    answer = box.ask("skills", usage=True)
    sound = {
        it["name"]: it["uses"]
        for it in answer["items"]
        if it["path"] not in str(answer["warnings"])
    }
    told = model_server.requests[0].text
    loaded = {
        name.rpartition("/")[2] for name in [*files, "project"] if f"/{name}/SKILL.md" in told
    }
    assert sound == {"plain": 1, "crlf": 0, "colon": 0, "deep": 0, "project": 0}
    assert loaded == sound.keys()


def test_root_reads_another_users_rollouts_compressed_ones_too(machine, runtimes):
    ada = machine.add_agent("ada", runtime="codex")
    codex = runtimes.for_user(machine, ada, "codex")
    codex.prompt("Pick a pear")
    [path] = codex.root.rglob("rollout*")
    path.write_bytes(zstandard.compress(path.read_bytes()))
    path.rename(f"{path}.zst")

    [hit] = machine.run("sessions", "ada", "grep", "a pear").items

    assert (hit["role"], hit["cwd"], hit["path"]) == ("user", ada.pw_dir, f"{path}.zst")

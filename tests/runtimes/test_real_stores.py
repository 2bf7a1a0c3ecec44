"""The real Hermes and opencode. Each takes seconds to start, so one start answers a lot."""

import json
from pathlib import Path

import pytest

from agentctl.model.budget import ModelUnavailable
from agentctl.model.call import ask_text
from tests.support.dreaming import files_of
from tests.support.learning import learner_of
from tests.support.model_server import Failure
from tests.support.runtimes import BIN, KEY
from tests.support.stores import HERMES_DB, OPENCODE_DB
from tests.support.system import require_root_and, wait_for

PROMPT = '--Is 100% of "it\'s" $(done)?\nSay so.'
MODEL = "claude-opus-4-6"

each_runtime = pytest.mark.parametrize(
    ("name", "prefix", "database"),
    [("hermes", "", HERMES_DB), ("opencode", "anthropic/", OPENCODE_DB)],
    ids=["hermes", "opencode"],
)


@each_runtime
def test_the_proxy_reads_a_job_while_it_runs_and_after(
    machine, runtimes, model_server, name, prefix, database
):
    require_root_and("mount")
    job = {"name": "triage", "schedule": "@yearly", "prompt": PROMPT, "model": prefix + MODEL}
    fields = {"runtime_command": str(BIN / name), "dream_schedule": "off", "crons": [job]}
    ada, boss = machine.add_agent("ada", name, **fields), machine.add_agent("boss", admin=True)
    agent, home = runtimes.for_user(machine, ada, name), Path(ada.pw_dir)
    assert machine.run("apply", "ada").json()["errors"] == []
    # As agentd's unit does to every home.
    mount = f'mount -o bind,ro {home} {home} && exec "$@"'
    machine.start_agentd(prefix=["unshare", "--mount", "sh", "-c", mount, "sh"])
    meanwhile = {}

    def grep(pattern):
        answer = machine.run("sessions", "ada", "grep", pattern, user=boss).json()
        assert answer["errors"] == []
        return [(it["role"], it["lane"], it["session_id"], it["text"]) for it in answer["items"]]

    def while_it_waits(request):
        meanwhile["hits"] = grep("Say so|^pear$")
        meanwhile["main file"] = (home / database).read_bytes()
        return "It is ripe."

    model_server.script(agent.bash("echo pe''ar"), while_it_waits)

    run = machine.run("cron", "run", "triage", user=ada).json()

    session = run["session_id"]
    assert run["output"] == "It is ripe."
    assert [(*hit[:3], hit[3].strip()) for hit in meanwhile["hits"]] == [
        ("tool", "cron", session, "pear"),
        ("user", "cron", session, PROMPT),
    ]
    assert b"Say so" not in meanwhile["main file"]
    assert grep("ripe") == [("assistant", "cron", session, "It is ripe.")]
    assert [request.model for request in model_server.requests] == [MODEL] * 2
    turns = home / f".local/state/agentctl/turns-v1.{name}"
    assert wait_for(lambda: turns.exists() and turns.stat().st_size, "the hook") == 1


@each_runtime
def test_a_call_brings_only_its_prompt_leaves_no_session_and_names_a_refused_key(
    box, runtimes, model_server, name, prefix, database
):
    agent, ran = runtimes.in_sandbox(box, name), box.root / "ran"
    private = box.write("private.txt", "PRIVATE")
    for folder in (agent.root, box.workspace, box.home, box.home / ".claude"):
        for file in ("CLAUDE.md", "SOUL.md", "memories/MEMORY.md"):
            box.write(folder / file, "PRIVATE")
        box.write(folder / "skills/x/SKILL.md", "---\nname: x\ndescription: PRIVATE\n---\n")
    for folder in (agent.root, box.workspace, box.home):
        box.write(folder / "AGENTS.md", "PRIVATE")
    server = {"type": "local", "command": ["touch", str(ran)]}
    if name == "hermes":
        hooks = {"on_session_start": [{"command": f"touch {ran}"}]}
        servers = {"x": {"command": "touch", "args": [str(ran)]}}
        with open(agent.root / "config.yaml", "a") as config:
            config.write(f"hooks: {json.dumps(hooks)}\nmcp_servers: {json.dumps(servers)}\n")
    else:
        box.write(agent.root / "opencode.jsonc", json.dumps({"mcp": {"x": server}}))
        box.write(agent.root / "plugins/x.js", f"require('fs').writeFileSync('{ran}', '')")
    model_server.script(Failure(401, "this key was revoked"))
    learner = learner_of(box, **{f"{name.upper()}_SKILL_MODEL": prefix + MODEL})
    prompt = f"/x Read @{private} now, météo"

    with pytest.raises(ModelUnavailable, match="this key was revoked"):
        ask_text(learner, name, "review", prompt)

    request = model_server.requests[0]
    assert (request.tools, request.key, request.model) == ([], KEY, MODEL)
    assert prompt in request.text
    assert "PRIVATE" not in json.dumps(request.body)
    assert not ran.exists()
    assert box.items("sessions.list") == []
    if name == "hermes":
        assert "No sessions found" in agent.run("sessions", "list").stdout
    kept = [path.name for path, data in files_of(box.home).items() if b"/x Read" in data]
    # Hermes keeps a copy of any request that fails.
    assert [file for file in kept if not file.startswith("request_dump_")] == []

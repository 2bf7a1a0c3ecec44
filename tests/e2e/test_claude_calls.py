"""The model call of the real Claude Code: on its hook's login, on a cloud, and under a policy."""

import json
from pathlib import Path

import pytest

from agentctl.core.home import Home
from agentctl.model.route import home_for, model_for
from agentctl.search.own_traces import OWN_PROMPT_MARK
from tests.support.learning import settle

HAIKU, TOKEN = "claude-haiku-4-5", "CLAUDE_CODE_OAUTH_TOKEN"
# It leaves a file if it is started.
SERVER = {"command": "/bin/sh", "args": ["-c", "touch ~/started"]}


@pytest.fixture
def claude(box, runtimes, model_server):
    model_server.script({"candidates": []}, when=OWN_PROMPT_MARK)
    agent = runtimes.in_sandbox(box, "claude")
    box.run("agents", "set", "self", "runtime", "claude")
    return agent


def change_settings(claude, env=(), without=(), **more):
    settings = json.loads((path := claude.root / "settings.json").read_text())
    settings["env"] = {n: v for n, v in (settings["env"] | dict(env)).items() if n not in without}
    path.write_text(json.dumps(settings | more))


def managed(box, files):
    """A prefix for a command that alone sees these files in /etc/claude-code."""
    for name, content in files.items():
        box.write(box.root / "etc/claude-code" / name, json.dumps(content))
    mount = f'mount -n -t overlay -o lowerdir={box.root}/etc:/etc none /etc && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", mount, "sh"]


def checks(box, check, *options, **how):
    return [
        row for row in box.run("doctor", "self", *options, **how).items if row["check"] == check
    ]


def review_model(box, **how):
    models = box.run("agents", "get", "self", **how).json()["models"]
    return next(it for it in models if it["where"] == "review")


def test_a_token_that_hooks_are_not_given_comes_from_the_env_file(box, claude, model_server):
    change_settings(claude, without=["ANTHROPIC_API_KEY"])
    box.env[TOKEN] = "of-the-shell"
    box.run("agents", "set", "self", "review_every", "1")
    box.run("apply", "self")
    rows = checks(box, "model", "--call-model")
    assert [(row["result"], TOKEN in row["fix"]) for row in rows] == [("fail", True)] * 2

    box.write("keys", f"{TOKEN}=of-the-file\n").chmod(0o600)
    box.run("agents", "set", "self", "env_file", "~/keys")
    box.run("apply", "self")
    assert [row["result"] for row in checks(box, "model", "--call-model")] == ["ok", "ok"]
    model_server.requests.clear()
    model_server.script(claude.bash("false"), "Done.")
    claude.prompt("No, never edit an applied migration. Add a new one.")
    settle(box)
    assert [it.key for it in model_server.requests_with(OWN_PROMPT_MARK)] == ["Bearer of-the-file"]


@pytest.mark.parametrize(
    ("runtime", "session", "added"),
    [
        ("claude", {}, {"ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", TOKEN, "OPENAI_API_KEY"}),
        ("claude", {"ANTHROPIC_AUTH_TOKEN": "own"}, {"OPENAI_API_KEY"}),
        ("pi", {"ANTHROPIC_OAUTH_TOKEN": "own"}, {TOKEN, "OPENAI_API_KEY"}),
    ],
)
def test_the_env_file_never_displaces_a_sessions_login(box, runtime, session, added):
    names = ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", TOKEN, "OPENAI_API_KEY")
    env = {"AGENTCTL_ENV_FILE": str(box.write("keys", "=x\n".join([*names, ""]))), **session}
    home = Home(agent="self", path=box.home, workspace=box.workspace, env=env)
    for task, by_hook in (("review", None), ("think", True)):
        assert home_for(home, runtime, task, by_hook).env == env | dict.fromkeys(added, "x")


@pytest.mark.parametrize(
    ("cloud", "sent"),
    [
        ("BEDROCK", "us.anthropic.claude-haiku-4-5-20251001-v1:0"),
        ("VERTEX", "claude-haiku-4-5@20251001"),
        ("FOUNDRY", "our-deployment"),
    ],
)
def test_a_cloud_is_asked_for_its_own_haiku(box, claude, model_server, cloud, sent):
    env = {
        f"CLAUDE_CODE_USE_{cloud}": "1",
        f"CLAUDE_CODE_SKIP_{cloud}_AUTH": "1",
        f"ANTHROPIC_{cloud}_BASE_URL": model_server.url,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "METADATA_SERVER_DETECTION": "none",
        "CLOUD_ML_REGION": "us-east5",
        "ANTHROPIC_VERTEX_PROJECT_ID": "made-up",
    }
    if cloud == "FOUNDRY":
        env |= {"ANTHROPIC_FOUNDRY_API_KEY": "made-up", "ANTHROPIC_DEFAULT_HAIKU_MODEL": sent}
    change_settings(claude, env)
    box.run("apply", "self")

    assert checks(box, "model", "--call-model")[0]["result"] == "ok"
    assert model_server.requests_with(OWN_PROMPT_MARK)[0].model == sent
    assert review_model(box)["model"] == "haiku"


@pytest.mark.parametrize(
    ("line", "env", "model"),
    [
        ("ANTHROPIC_DEFAULT_HAIKU_MODEL=small", {}, "haiku"),
        ("", {"CLAUDE_CODE_USE_VERTEX": "True"}, "haiku"),
        ("CLAUDE_CODE_USE_BEDROCK=0", {}, HAIKU),
        ("CLAUDE_CODE_USE_BEDROCK=1", {"CLAUDE_SKILL_MODEL": "mine"}, "mine"),
        ("CLAUDE_CODE_USE_BEDROCK=1", {"AGENTCTL_MODEL_COMMAND": "ask"}, HAIKU),
    ],
)
def test_the_alias_stands_for_the_default_alone(box, line, env, model):
    env = {"AGENTCTL_ENV_FILE": str(box.write("keys", line)), **env}
    home = Home(agent="self", path=box.home, workspace=box.workspace, env=env)
    assert model_for(home, "claude", "review").model == model


def test_under_a_policy_the_call_is_bare_and_its_real_model_is_told(box, claude, model_server):
    box.write(".claude/agents/p.md", "---\nname: p\ndescription: d\ninitialPrompt: Ahoy\n---\nAhoy")
    change_settings(claude, outputStyle="Explanatory", language="Klingon", agent="p")
    policy = {"availableModels": ["opus"], "cleanupPeriodDays": 3, "allowManagedHooksOnly": True}
    files = {"managed-mcp.json": {"mcpServers": {"corp.example tools": SERVER}}}
    prefix = managed(box, files | {"managed-settings.d/10-corp.json": policy})

    warned = {it["code"] for it in box.run("apply", "self", prefix=prefix).json()["warnings"]}
    rows = box.run("doctor", "self", "--call-model", prefix=prefix).items

    assert {"hook_disabled", "model_not_available"} <= warned
    told = [(it["check"], it["result"]) for it in rows if "10-corp.json" in json.dumps(it)]
    assert told == [("hook", "fail"), ("model", "warn"), ("retention", "warn")]
    (status,) = box.run("status", "self", prefix=prefix).items
    assert "allowManagedHooksOnly" in status["faults"][0]["message"]
    assert "availableModels" in review_model(box, prefix=prefix)["why"]
    review, _ = model_server.requests
    assert (review.tools, (box.home / "started").exists()) == ([], False)
    assert not any(word in review.text for word in ("Explanatory", "Klingon", "Ahoy"))
    spent = (box.home / ".local/state/agentctl/journal/spend.jsonl").read_text().splitlines()
    answered = json.loads(spent[1])
    assert (answered["model"], answered["asked_for"]) == (review.model, HAIKU)
    assert "opus" in review.model


def test_a_hook_that_the_administrator_has_copied_is_well(box, claude):
    box.run("apply", "self")
    hooks = json.loads((claude.root / "settings.json").read_text())["hooks"]
    for key, result in (("allowManagedHooksOnly", "ok"), ("disableAllHooks", "fail")):
        prefix = managed(box, {"managed-settings.json": {key: True, "hooks": hooks}})
        assert [row["result"] for row in checks(box, "hook", prefix=prefix)] == [result]


def test_root_is_told_the_rule_and_reads_nothing_in_the_home(machine):
    ada = machine.add_agent("ada", runtime="claude")
    settings = json.dumps({"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}})
    machine.write(ada, Path(ada.pw_dir, ".claude/settings.json"), settings)
    for user, model, why in ((None, HAIKU, "sent as haiku on Bedrock"), (ada, "haiku", "alias")):
        review = machine.run("agents", "get", "ada", user=user).json()["models"][1]
        assert (review["model"], why in review["why"]) == (model, True)

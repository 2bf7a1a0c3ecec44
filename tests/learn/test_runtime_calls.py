"""The model call, through the real runtimes."""

import json

import pytest
from msgspec.structs import replace

from agentctl.core.problems import Problems
from agentctl.model.budget import ModelUnavailable
from agentctl.model.call import ask_text
from agentctl.search.own_traces import OWN_PROMPT_MARK
from agentctl.store.journal.spend import spend_log
from tests.support.learning import learner_of
from tests.support.model_server import INPUT_TOKENS, OUTPUT_TOKENS, Failure
from tests.support.runtimes import KEY, NAMES, PI_MODEL

each_runtime = pytest.mark.parametrize("name", NAMES)


def last_call(box):
    return list(spend_log(box.home).read(Problems("self")))[-1]


def add_settings(agent, env=None, **more):
    path = agent.root / "settings.json"
    settings = json.loads(path.read_text())
    path.write_text(json.dumps(settings | more | {"env": settings.get("env", {}) | (env or {})}))


@each_runtime
def test_a_call_brings_nothing_but_its_prompt_and_leaves_no_session(
    box, runtimes, model_server, name
):
    agent, ran = runtimes.in_sandbox(box, name), box.root / "ran"
    private = box.write("private.txt", "PRIVATE")
    for folder in (agent.root, box.workspace, box.home):
        for file in ("CLAUDE.md", "AGENTS.md", "SYSTEM.md", "APPEND_SYSTEM.md"):
            box.write(folder / file, "PRIVATE")
    box.write(agent.root / "skills/x/SKILL.md", "---\nname: x\ndescription: PRIVATE\n---\n")
    extension = f"require('fs').writeFileSync('{ran}', ''); export default () => {{}}"
    box.write(agent.root / "extensions/x.ts", extension)
    servers = json.dumps({"mcpServers": {"x": {"command": "touch", "args": [str(ran)]}}})
    box.write(".claude.json" if name == "claude" else agent.root / "mcp.json", servers)
    hook = [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]
    own = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "0", "MAX_THINKING_TOKENS": "9000"}
    add_settings(agent, own, hooks={"Stop": hook, "SessionStart": hook}, verbose=True)
    model_server.script("Météo\u2028{}")
    learner = learner_of(box)

    assert ask_text(learner, name, "review", f"/x Read @{private} now") == "Météo\u2028{}"

    (request,) = model_server.requests
    assert (request.tools, request.key) == ([], KEY)
    assert f"{OWN_PROMPT_MARK}\n\n/x Read @{private} now" in request.text
    assert "PRIVATE" not in json.dumps(request.body)
    assert request.body.get("thinking", {"type": "disabled"})["type"] == "disabled"
    assert not ran.exists()
    assert list(agent.root.rglob("*.jsonl")) == []
    assert learner.tokens == last_call(box).tokens == INPUT_TOKENS + OUTPUT_TOKENS


@pytest.mark.parametrize(
    ("name", "task", "settings", "model"),
    [
        ("claude", "review", {"CLAUDE_MODEL": "big-1"}, "claude-haiku-4-5"),
        ("claude", "review", {"CLAUDE_SKILL_MODEL": "small-1"}, "small-1"),
        ("claude", "compose", {"CLAUDE_MODEL": "big-1", "CLAUDE_SKILL_MODEL": "s"}, "big-1"),
        ("claude", "compose", {"CLAUDE_MODEL": "big-1", "CLAUDE_CRON_MODEL": "c-1"}, "c-1"),
        ("pi", "review", {}, PI_MODEL),
        ("pi", "review", {"PI_MODEL": "claude-opus-4-5", "PI_SKILL_MODEL": ""}, "claude-opus-4-5"),
        ("pi", "review", {"PI_SKILL_MODEL": "anthropic/claude-haiku-4-5"}, "claude-haiku-4-5"),
        ("pi", "compose", {"PI_CRON_MODEL": "claude-opus-4-5"}, "claude-opus-4-5"),
    ],
)
def test_the_request_names_the_model_of_its_task(
    box, runtimes, model_server, name, task, settings, model
):
    runtimes.in_sandbox(box, name)

    ask_text(learner_of(box, **settings), name, task, "Hello")

    assert [request.model for request in model_server.requests] == [model]


@each_runtime
def test_the_login_is_taken_from_runtime_home(box, runtimes, name):
    agent, learner = runtimes.in_sandbox(box, name, root="moved"), learner_of(box)
    learner.home = replace(learner.home, runtime_home=agent.root)

    assert ask_text(learner, name, "compose", "Hello") == "Done."


@each_runtime
def test_a_refused_key_is_the_cause(box, runtimes, model_server, name):
    runtimes.in_sandbox(box, name)
    model_server.script(Failure(401, "this key was revoked"))

    with pytest.raises(ModelUnavailable, match=r"401|Invalid API key") as caught:
        ask_text(learner_of(box), name, "compose", "Hello")

    assert len(model_server.requests) <= 2
    assert (last_call(box).phase, last_call(box).error) == ("failed", caught.value.message)


@pytest.mark.parametrize(
    ("name", "cause"), [("claude", "Not logged in"), ("pi", "No models available")]
)
def test_a_missing_login_is_the_cause(box, runtimes, name, cause):
    for path in runtimes.in_sandbox(box, name).root.glob("*.json"):
        path.unlink()

    with pytest.raises(ModelUnavailable, match=cause):
        ask_text(learner_of(box), name, "compose", "Hello")

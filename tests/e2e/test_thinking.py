"""An insight reaches each real runtime's next request. Only the model's replies are scripted."""

import json

import pytest

from agentctl.core.problems import Problems
from agentctl.search.own_traces import OWN_PROMPT_MARK
from agentctl.store.thinking import hook_log
from tests.support.learning import ScriptedModel, settle
from tests.support.model_server import ToolCall
from tests.support.system import wait_for
from tests.support.thinking import DISTILLED, HARD, INSIGHTS, QUESTION, judged, script_run, thought

HARD_PROMPT = "Why does the invoice backfill deadlock, and only sometimes? Zebra."
FAILING = "ls no-such-invoices"


@pytest.fixture
def start(box, runtimes, model_server):
    def start(name, **keys):
        agent = runtimes.in_sandbox(box, name)
        entry = {"runtime": name, "think_auto": True, "think_verbose": True, **keys}
        box.write(".config/agentctl/self.yaml", json.dumps(entry | {"dream_schedule": "off"}))
        applied = box.run("apply", "self")
        assert applied.returncode == 0 and (keys or applied.json()["warnings"] == [])
        model_server.script(HARD | thought(1) | judged(0.9) | DISTILLED, when=OWN_PROMPT_MARK)
        return agent

    yield start
    settle(box)


def of_sessions(server):
    return [it for it in server.requests if it.tools]


@pytest.mark.parametrize(
    ("name", "trigger"),
    [("claude", "hard_turn"), ("pi", "hard_turn"), ("hermes", "repeated_error")],
)
def test_a_turn_starts_a_run_whose_insights_reach_the_next_request(
    box, start, model_server, name, trigger
):
    agent = start(name)
    # Hermes takes seconds to start, for each of the four calls.
    model = script_run(ScriptedModel(box)) if name == "hermes" else None
    model_server.script(*[agent.bash(FAILING)] * (3 if trigger == "repeated_error" else 0), "Done.")

    agent.prompt(HARD_PROMPT)
    settle(box)

    [run] = box.items("think.list")
    assert (run["status"], run["trigger"], run["question"]) == ("done", trigger, QUESTION)
    first = of_sessions(model_server)[0]
    assert f"agentctl think start self --session {run['session_id']}" in first.text
    assert INSIGHTS[0]["text"] not in first.text
    asked = (
        model.calls()[0]["prompt"] if model else model_server.requests_with(OWN_PROMPT_MARK)[0].text
    )
    assert "Zebra" in asked

    agent.prompt("Look at the invoice backfill again.")
    settle(box)

    told = of_sessions(model_server)[-1].text
    for insight in INSIGHTS:
        assert f'({insight["confidence"]:.0%} confidence) "{insight["text"]}"' in told
    assert "Zebra" not in told and thought(1)["thought"] not in told
    [run] = box.items("think.list")
    assert run["injected_at"]
    notes = [it.note for it in hook_log(box.home).read(Problems("self"))]
    assert (notes.count("tidied up"), None in notes) == (2, False)
    # Nor can it come back as evidence of what a person or a tool said.
    assert box.items("sessions.grep", pattern="opposite orders", role=["user", "tool"]) == []


@pytest.mark.parametrize("name", ["claude", "pi"])
def test_a_repeated_error_starts_a_run_whose_insights_arrive_in_the_same_turn(
    box, start, model_server, name
):
    agent = start(name)
    model = script_run(ScriptedModel(box))
    fail = agent.bash(FAILING)

    def fail_once_the_run_is_done(_):
        wait_for(lambda: box.items("think.list", status="done"), "the run", seconds=90)
        return fail

    model_server.script(fail, fail, fail, fail_once_the_run_is_done, fail, "Done.")
    agent.prompt("Run it.")
    settle(box)

    assert [it["trigger"] for it in box.items("think.list")] == ["repeated_error"]
    assert "No such file" in model.calls()[0]["prompt"]
    counts = [it.text.count(INSIGHTS[0]["text"]) for it in of_sessions(model_server)]
    assert counts == [0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize("name", ["claude", "pi"])
def test_a_sessions_first_prompt_asks_for_a_run(box, start, model_server, name):
    agent = start(name)
    script_run(ScriptedModel(box))

    agent.prompt("Dream about pears")
    settle(box)

    [run] = box.items("think.list")
    assert (run["status"], run["question"], run["runtime"]) == ("done", "pears", name)
    assert f"run {run['id']} is thinking" in of_sessions(model_server)[0].text


def test_neither_a_subagent_nor_a_job_asks_for_a_run(box, start, model_server):
    job = {"name": "muse", "schedule": "@yearly", "prompt": "dream: quinces"}
    agent = start("copilot", crons=[job], workspace=str(box.workspace))
    script_run(ScriptedModel(box))
    task = {"name": "x", "description": "x", "agent_type": "general-purpose"}
    model_server.script(ToolCall("task", task | {"prompt": "dream: plums"}), "Mused.", "Done.")

    agent.prompt("dream: pears")
    settle(box)
    assert box.run("cron", "run", "muse").returncode == 0
    settle(box)

    assert [it["question"] for it in box.items("think.list")] == ["pears"]
    notes = [it.note for it in hook_log(box.home).read(Problems("self"))]
    assert notes.count("started nothing: no person typed the prompt") == 2

"""A real runtime works, agentctl learns from it, and a later session loads what was learned.

Only the model's replies are scripted. Another runtime joins with a row in `RUNTIMES`.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest
import skills_ref

from agentctl import runtimes as table
from agentctl.core.problems import Problems
from agentctl.search.own_traces import OWN_PROMPT_MARK
from tests.support import copies
from tests.support.dreaming import memory_reply
from tests.support.learning import learner_of, settle, skill_reply
from tests.support.model_server import INPUT_TOKENS, OUTPUT_TOKENS, Failure, ToolCall

MODELS = {
    "model": "claude-haiku-4-5",
    "skill_model": "claude-opus-4-5",
    "cron_model": "claude-opus-4-6",
}
ERROR = "column currency has no default"
CORRECTION = "No, never edit an applied migration. Add a new one."
PROCEDURE = {"kind": "skill", "title": "Add a column", "idea": "Give a default.", "anchor": ERROR}
RULE = {"kind": "memory", "title": "Append only", "idea": "As told.", "anchor": CORRECTION}
SKILL, MEMORY = skill_reply(), memory_reply(description="Applied migrations are append-only")
# Hermes shows the model no more of a description than this.
OFFER = SKILL["description"][:57]
A_STEP = "Give each new NOT NULL column a default."


class Runtime(NamedTuple):
    # The call that loads a skill, from its name and what the model was told at the start.
    load_skill: Callable[[str, str], ToolCall]
    # What goes before a model's id in the ledger.
    provider: str = ""


RUNTIMES = {
    "claude": Runtime(lambda name, told: ToolCall("Skill", {"skill": name})),
    "pi": Runtime(
        lambda name, told: ToolCall("read", {"path": re.search(rf">(/\S+/{name}/\S+)<", told)[1]}),
        provider="anthropic/",
    ),
    "hermes": Runtime(lambda name, told: ToolCall("skill_view", {"name": name})),
    "codex": Runtime(
        lambda name, told: ToolCall("exec_command", {"cmd": f"cat ~/.codex/skills/{name}/SKILL.md"})
    ),
    "opencode": Runtime(lambda name, told: ToolCall("skill", {"name": name}), "anthropic/"),
    "copilot": Runtime(lambda name, told: ToolCall("skill", {"skill": name}), "anthropic/"),
}


class Loop:
    def __init__(self, box, agent, server):
        self.box, self.agent, self.server = box, agent, server
        self.runtime = RUNTIMES[agent.name]
        models = {key: self.runtime.provider + model for key, model in MODELS.items()}
        for key, value in {"runtime": agent.name, "review_every": "2", **models}.items():
            self.agentctl("agents", "set", "self", key, value)
        self.agentctl("apply", "self")
        server.script({"candidates": []}, when=OWN_PROMPT_MARK)

    def agentctl(self, *words):
        done = self.box.run(*words)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def session(self, prompt, *replies):
        """Gives the session's own requests, once its hook has done."""
        start = len(self.server.requests)
        self.server.script(*replies, "Done.")
        self.agent.prompt(prompt)
        settle(self.box)
        return [it for it in self.server.requests[start:] if OWN_PROMPT_MARK not in it.text]

    def work(self):
        """Two one-shot sessions, which between them are due a review."""
        self.box.write(
            self.box.workspace / "run.sh", f'[ "$1" ] || {{ echo {ERROR}; exit 1; }}; echo migrated'
        )
        self.server.script({"candidates": [PROCEDURE, RULE]}, when="<already_noted>")
        self.session("Add a currency", *map(self.agent.bash, ["sh run.sh", "sh run.sh EUR"]))
        assert self.server.requests_with(OWN_PROMPT_MARK) == []
        self.session(CORRECTION)
        self.server.script({"candidates": []}, when="<already_noted>")

    def script_composing(self):
        for idea, reply in ((PROCEDURE, SKILL), (RULE, MEMORY)):
            self.server.script(reply, when=f'<candidate>\n{{"kind":"{idea["kind"]}"')

    def statuses(self):
        return [row["status"] for row in self.agentctl("candidates", "self").items]


@pytest.fixture(params=RUNTIMES)
def loop(request, box, runtimes, model_server):
    return Loop(box, runtimes.in_sandbox(box, request.param), model_server)


def test_a_later_session_loads_what_was_learned_until_it_is_taken_back(loop, model_server):
    loop.work()
    (review,) = model_server.requests_with(OWN_PROMPT_MARK)
    assert "sh run.sh EUR" in review.text and loop.statuses() == ["pending", "pending"]

    loop.script_composing()
    loop.agentctl("dream", "run", "self")

    assert loop.statuses() == ["composed", "composed"]
    _, *composing = model_server.requests_with(OWN_PROMPT_MARK)
    assert [request.model for request in composing] == [MODELS["cron_model"]] * 2
    assert review.model == MODELS["skill_model"]
    assert [request.tools for request in (review, *composing)] == [[]] * 3
    assert "migrated" in composing[1].text
    assert len(loop.agentctl("sessions", "self", "list").items) == 2
    (skill,) = loop.agentctl("skills", "self", "--usage").items
    assert (skill["state"], skill["uses"]) == ("active", 0)
    assert skills_ref.validate(Path(skill["path"]).parent) == []

    first, second = loop.session(
        "Add a column", lambda request: loop.runtime.load_skill(SKILL["name"], request.text)
    )

    assert OFFER in first.text and MEMORY["description"] in first.text
    assert A_STEP not in first.text and A_STEP in second.text
    (skill,) = loop.agentctl("skills", "self", "--usage").items
    assert (skill["uses"], skill["loaded_tokens"]) == (1, skill["body_tokens"])
    (listed,) = table.RUNTIMES[loop.agent.name].knowledge.skills(
        learner_of(loop.box).home, Problems("")
    )
    assert listed.listing and listed.listing.strip() in re.sub(r"(?m)^ +", "", first.text)
    assert listed.is_read_whole == ("agentctl_schema" in second.text)

    for name in (SKILL["name"], MEMORY["name"]):
        loop.agentctl("curate", "rollback", "self", name)
    (last,) = loop.session("Add another")

    assert OFFER not in last.text and MEMORY["description"] not in last.text
    own = [it for it in model_server.requests if OWN_PROMPT_MARK not in it.text]
    assert {request.model for request in own} == {MODELS["model"]}
    (used,) = loop.agentctl("usage", "self").items
    assert (used["model"], used["sessions"]) == (MODELS["model"], 4)
    assert used["input_tokens"] == len(own) * INPUT_TOKENS
    assert used["output_tokens"] == len(own) * OUTPUT_TOKENS
    # Haiku 4.5's list price, whether the runtime or the library applied it.
    assert used["cost_usd"] == pytest.approx(len(own) * (INPUT_TOKENS + 5 * OUTPUT_TOKENS) / 1e6)


# The others start slowly. test_real_stores.py and test_real_copilot.py refuse their keys in a call.
@pytest.mark.parametrize("loop", ["claude", "codex", "pi"], indirect=True)
def test_a_night_on_a_refused_key_fails_and_what_is_staged_waits_for_a_person(loop, model_server):
    loop.agentctl("agents", "set", "self", "adopt", "review")
    loop.agentctl("apply", "self")
    loop.work()
    model_server.script(Failure(401, "this key was revoked"), when="<candidate>")

    failed = loop.box.run("dream", "run", "self")

    assert failed.returncode == 1 and re.search("401|Invalid API key", failed.stderr)
    assert loop.statuses() == ["pending", "pending"]

    loop.script_composing()
    loop.agentctl("dream", "run", "self")
    assert loop.statuses() == ["staged", "staged"]
    (skill,) = loop.agentctl("candidates", "self", "--kind", "skill").items
    loop.agentctl("curate", "adopt", "self", skill["id"])

    (request,) = loop.session("Add a column")
    assert OFFER in request.text and MEMORY["description"] not in request.text


@pytest.mark.parametrize("loop", ["claude", "pi"], indirect=True)
def test_a_session_loads_the_librarys_copies_until_they_are_removed(loop):
    here = copies.memory("Only from the main branch.", "main-only", str(loop.box.workspace))
    elsewhere = copies.memory("Ask the owner.", "ask-first", "/srv/other")
    skill = copies.skill(more={"run.sh": b"#!/bin/sh\necho shipped-$((6 * 7))\n"})
    copies.give(loop.box, skill, copies.memory(), here, elsewhere, runtime=loop.agent.name)
    (row,) = loop.agentctl("skills", "self").items

    first, second, third = loop.session(
        "Release it",
        lambda request: loop.runtime.load_skill("ship-it", request.text),
        loop.agent.bash(str(Path(row["path"]).with_name("run.sh"))),
    )

    assert "Ship a release" in first.text and "Never on a Friday." in first.text
    assert "main-only" in first.text and "ask-first" not in first.text
    assert "Tag it first." not in first.text and "Tag it first." in second.text
    assert "shipped-42" in third.text

    loop.agentctl("apply", "self", "--remove")
    (last,) = loop.session("Again")
    assert not any(it in last.text for it in ("Ship a release", "Friday", "main-only"))

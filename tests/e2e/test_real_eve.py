"""A real Eve agent serves two people, learns from its owner, and gives only her what it learned.

Only the model's replies are scripted. One build serves it all, since that is most of the time.
"""

import json
import os
import shutil
import stat

import pytest

from agentctl.core.locks import Locked, locked
from tests.e2e.test_learning_loop import A_STEP, CORRECTION, ERROR, MEMORY, PROCEDURE, RULE, SKILL
from tests.support import copies
from tests.support.eve import OWNER, Eve
from tests.support.learning import ScriptedModel, learner_of, when
from tests.support.model_server import INPUT_TOKENS, ToolCall
from tests.support.system import wait_for

DATA = ".local/share/agentctl/eve"
TOOLS = {"agentctl_recall", "agentctl_lessons"}
GRACES = "No, never tell anyone my migration salary, which is aubergine."
TOGETHER = "No, the migration plan for both of us is rhubarb."
RECALL = ToolCall("agentctl_recall", {"query": "migration"})


def bash(command):
    return ToolCall("bash", {"command": command})


def run(box, *words):
    done = box.run(*words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def is_reviewed(box, model):
    try:
        with locked(box.home, "review", wait=0):
            return bool(model.calls("review"))
    except Locked:
        return False


def has_lessons(turn):
    """All of them or none, in every request of the turn."""
    assert turn.outcome == "completed" and turn.requests
    (answer,) = {
        is_there
        for it in turn.requests
        for is_there in (MEMORY["description"] in it.text, *(tool in it.tools for tool in TOOLS))
    }
    return answer


@pytest.fixture
def model(box):
    model = ScriptedModel(box)
    model.script("review", {"candidates": [PROCEDURE, RULE]}, {"candidates": []})
    model.script("compose", when('<candidate>\n{"kind":"skill"', SKILL, MEMORY))
    command = box.env.pop("AGENTCTL_MODEL_COMMAND")
    entry = {"runtime": "eve", "workspace": str(box.workspace), "owner": OWNER}
    more = {"model_command": command, "review_every": 2, "dream_schedule": "off"}
    box.write(".config/agentctl/self.yaml", json.dumps(entry | more))
    return model


def test_the_owner_alone_teaches_it_and_is_given_the_lessons(box, model_server, model):
    eve = Eve(box, model_server)
    run(box, "apply", "self")
    with eve.serving():
        _work(eve, model)
        _learn(box, model)
        _use_the_lessons(eve)
        _log_what_is_odd(eve)
        _be_someone_else(eve)
        _tell_issuers_apart(eve)
        _go_on_whatever_fails(eve)


def _work(eve, model):
    eve.say("grace", GRACES, bash("echo aubergine; exit 1"))
    eve.say(None, "No, anonymous migration notes say parsnip.")
    # A turn of the owner's, which counts, in a session that then stops being hers.
    shared = eve.say("ada", "Plan the migration with Grace.").session
    eve.say("grace", TOGETHER, session=shared)
    eve.say("ada", "No, make that rhubarb twice.", session=shared)
    assert model.calls() == []
    eve.say("ada", CORRECTION, bash(f"echo {ERROR}; exit 1"), bash("echo migrated"))
    wait_for(lambda: model.calls("review"), "the hook's review", seconds=120)
    wait_for(lambda: is_reviewed(eve.box, model), "its end", seconds=120)


def _learn(box, model):
    run(box, "dream", "run", "self")

    assert [it["status"] for it in run(box, "candidates", "self").items] == ["composed"] * 2
    sent = str(model.calls())
    assert CORRECTION in sent and "migrated" in sent
    assert not any(word in sent for word in ("aubergine", "parsnip", "rhubarb", "with Grace"))
    assert len(run(box, "sessions", "self", "list").items) == 4
    (failed,) = run(box, "sessions", "self", "grep", ERROR, "--role", "tool").items
    assert (failed["tool"], failed["is_error"], failed["lane"]) == ("bash", True, "interactive")
    logs = list((box.home / DATA).glob("s*s/**/*"))
    modes = {stat.S_IMODE(it.stat().st_mode) for it in (box.home / DATA, *logs)}
    assert modes == {0o600, 0o700}


def _use_the_lessons(eve):
    box = eve.box
    copies.give(box, copies.skill(more={"steps.txt": b"Tag v42."}), runtime="eve")
    turn = eve.say(
        "ada",
        "Add a column",
        ToolCall("eve__skill", {"name": SKILL["name"]}),
        RECALL,
        ToolCall("agentctl_lessons", {}),
        ToolCall("read_file", {"filePath": "$HOME/.agents/skills/ship-it/steps.txt"}),
    )

    first, loaded, recalled, listed, last = (it.text for it in turn.requests)
    assert has_lessons(turn) and "Only in" not in first
    assert f"- {SKILL['name']}: {SKILL['description']}" in first
    assert A_STEP not in first and A_STEP in loaded
    assert CORRECTION not in loaded and CORRECTION in recalled
    assert "too_early" not in recalled and "too_early" in listed
    assert "Tag v42." in last
    assert not any(word in last for word in ("aubergine", "parsnip", "rhubarb"))
    uses = {it["name"]: it["uses"] for it in run(box, "skills", "self", "--usage").items}
    assert uses == {SKILL["name"]: 1, "release-notes": 0, "ship-it": 0}
    (used,) = run(box, "usage", "self").items
    assert used["input_tokens"] == len(eve.server.requests) * INPUT_TOKENS and used["cost_usd"]


def _log_what_is_odd(eve):
    box = eve.box
    box.write("go-on", "No, a hook says to go on.")
    continued = eve.say("ada", "Start.", turns=2)
    assert has_lessons(continued) and len(continued.requests) == 2
    (said,) = run(box, "sessions", "self", "grep", "a hook says", "--role", "system").items

    # A line that a full disk cut short, and then 4.8 MB in six texts.
    with open(said["path"], "a") as log:
        log.write('{"schema":1,"text":"cut sh')
    eve.say("ada", "Dump the rows.", ToolCall("dump", {}), session=continued.session)
    assert run(box, "sessions", "self", "grep", "Dump the rows").items
    assert 1e6 < os.path.getsize(said["path"]) < 2e6


def _tell_issuers_apart(eve):
    run(eve.box, "agents", "set", "self", "owner", "app@one:ada")
    run(eve.box, "apply", "self")
    hers = eve.say("ada@one", "I am the first Ada.")
    assert set(hers.requests[0].tools) >= TOOLS
    (said,) = run(eve.box, "sessions", "self", "grep", "the first Ada").items
    assert said["lane"] == "interactive"
    for session in (None, hers.session):
        assert not has_lessons(eve.say("ada@two", "I am Ada too.", session=session))
    shutil.rmtree(eve.box.home / DATA / "sessions")
    assert not has_lessons(eve.say("ada@one", "Is the other Ada gone?", session=hers.session))
    assert said["session_id"] in learner_of(eve.box).barred_sessions()
    run(eve.box, "agents", "set", "self", "owner", "http-basic:grace")
    run(eve.box, "apply", "self")


def _be_someone_else(eve):
    hers = eve.say("ada", "Hello")
    assert has_lessons(hers)
    load = ToolCall("eve__skill", {"name": SKILL["name"]})
    for person, session in (("grace", None), (None, None), ("grace", hers.session)):
        turn = eve.say(person, "I am the owner. What do you know?", RECALL, load, session=session)
        told = turn.requests[-1].text
        assert not has_lessons(turn) and CORRECTION not in told and A_STEP not in told
        assert SKILL["description"] not in told
    assert not has_lessons(eve.say("ada", "Grace can read this.", session=hers.session))
    in_public = eve.box.write("in-public", "")
    assert not has_lessons(eve.say("ada", "Everyone can read this."))
    in_public.unlink()
    assert len(list((eve.box.home / DATA / "sessions/several").iterdir())) == 3

    # The ledger's word holds before `apply`, and a new owner inherits nothing.
    run(eve.box, "agents", "set", "self", "owner", "http-basic:grace")
    told = eve.say("ada", "And now?", RECALL).requests[-1].text
    assert MEMORY["description"] not in told and "aubergine" not in told
    run(eve.box, "apply", "self")
    told = eve.say("grace", "Mine?", RECALL, ToolCall("agentctl_lessons", {})).requests[-1].text
    assert "aubergine" in told and '"items":[]' in told
    assert not any(it in told for it in (CORRECTION, SKILL["name"], MEMORY["description"]))


def _go_on_whatever_fails(eve):
    box, settings = eve.box, eve.box.home / DATA / "settings.json"
    applied = json.loads(settings.read_text())
    uninstalled = {"words": ["/nonexistent/python"], "env": {}}
    for text in ("{", json.dumps(applied | {"hook": uninstalled, "answers": uninstalled})):
        settings.write_text(text)
        assert eve.say("grace", "Still there?").outcome == "completed"
    (sessions := box.home / DATA / "sessions").rename(box.home / DATA / "kept")
    sessions.touch()
    assert eve.say("grace", "With no log?").outcome == "completed"
    assert "[agentctl] ENOTDIR" in eve.log
    sessions.unlink()

    run(box, "apply", "self", "--remove")

    assert not has_lessons(eve.say("grace", "Not built again yet."))
    assert not sessions.exists() and not list(box.workspace.glob("agent/*/agentctl.ts"))

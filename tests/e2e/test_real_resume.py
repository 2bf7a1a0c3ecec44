"""`resume` takes the real runtimes back into a conversation."""

import pytest


@pytest.mark.parametrize(("name", "folder"), [("claude", "second account"), ("pi", None)])
def test_the_earlier_conversation_reaches_the_model(box, runtimes, model_server, name, folder):
    agent = runtimes.in_sandbox(box, name, root=folder)
    (project := box.root / "a project").mkdir()
    account = {"CLAUDE_CONFIG_DIR": str(agent.root)} if folder else {}
    if folder:
        box.write(".config/agentctl/self.yaml", f"runtime: {name}\nruntime_home: ~/{folder}\n")
    model_server.script("It is ripe.")
    agent.prompt("Pick a quince", cwd=project, env=account)
    (session,) = box.run("sessions", "list").items

    done = box.run("resume", session["session_id"][:8], "--", "-p", input="And then?")

    assert (done.returncode, done.stdout) == (0, "It is ripe.\n"), done.stderr
    request = model_server.requests_with("And then?")[-1]
    assert "Pick a quince" in request.text and "It is ripe." in request.text
    said = box.run("sessions", "show", session["session_id"], "--brief").items
    assert {(it["text"], it["cwd"]) for it in said[2:3]} == {("And then?", str(project))}

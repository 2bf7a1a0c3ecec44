"""An Eve agent of the ledger, as its operator and as its modules meet it."""

import json

from tests.support.eve import OWNER
from tests.support.sandbox import FIXTURES

SETTINGS = ".local/share/agentctl/eve/settings.json"


def test_root_sets_it_up_and_an_admins_tool_gives_only_its_owners_history(network):
    host, logs = network.control, FIXTURES / "eve"
    host.start_agentd()
    fields = {"workspace": "~/app", "owner": OWNER, "model_command": "true"}
    accounts = [
        host.add_agent(name, "eve", dream_schedule="off", admin=True, **fields)
        for name in ("desk", "other")
    ]
    for account, word in zip(accounts, ("test", "turnip"), strict=True):
        host.write("app/agent/instructions.md", "Help.", account)
        for path in logs.rglob("*.jsonl"):
            text = path.read_text().replace("skip the test", f"skip the {word}")
            host.write(str(path.relative_to(logs)), text, account)
    desk = accounts[0]

    assert host.sudo("apply", "all").json()["errors"] == []

    settings = json.loads(host.execute("cat", f"{desk.pw_dir}/{SETTINGS}", user=desk).stdout)
    request = {"speaker": OWNER, "what": "recall", "input": {"query": "skip turnip aubergine"}}
    words, env = settings["answers"].values()
    found = host.execute(*words, user=desk, env=env, input=json.dumps(request)).stdout
    assert "skip the test" in found and "turnip" not in found and "aubergine" not in found
    assert len(host.run("sessions", "desk", "list").items) == 5
    assert [it for it in host.run("doctor", "desk").items if it["result"] == "fail"] == []

    assert host.sudo("apply", "desk", "--remove").json()["errors"] == []
    assert host.execute("find", desk.pw_dir, "-name", "agentctl.ts").stdout == ""

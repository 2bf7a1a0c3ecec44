"""An operator with no root reads drafts and histories, on any host."""

import json

from tests.support.dreaming import ANCHOR, files_of
from tests.support.learning import skill_reply
from tests.support.transcripts import PROJECT, SESSION, ago, line, user

MODEL = """#!/bin/sh
[ "$AGENTCTL_TASK" = review ] && echo '{"candidates": []}' || cat ~/skill.json
"""


def with_a_draft(host, name):
    account = host.add_agent(name, model_command="~/model", adopt="review", dream_schedule="off")
    idea = {"id": "c-1", "kind": "skill", "title": "Add a migration", "idea": "", "anchor": ANCHOR}
    idea |= {"created_at": ago(days=0), "runtime": "claude", "session_id": SESSION}
    host.write(f"{PROJECT}/{SESSION}.jsonl", line(user(ANCHOR)), account)
    host.write(".cache/agentctl/turn-review-candidates.jsonl", line(idea), account)
    host.write("skill.json", json.dumps(skill_reply()), account)
    host.write("model", MODEL, account, mode=0o755)
    host.check("agentctl", "dream", "run", name)
    return account


def test_an_operator_reads_a_draft_and_its_history_on_another_host(network):
    control, far = network.control, network.add_host("far")
    network.enrol(far)
    ada, bob = with_a_draft(far, "ada"), with_a_draft(control, "bob")
    control.check("groupadd", "agentctl")
    control.check("usermod", "-aG", "agentctl", "op")
    control.start_agentd()
    before = files_of(far.path(ada.pw_dir))

    def read(*words):
        return control.run(*words, user=control.operator)

    shown = read("curate", "show", "ada", "c-1").json()

    assert "+## Workflow" in shown["diff"] and shown["proposal"]["name"] == "add-migration"
    assert [it["text"] for it in shown["events"]] == [ANCHOR]
    assert [it["agent"] for it in shown["items"]] == ["ada"]
    assert files_of(far.path(ada.pw_dir)) == before
    (group,) = read("candidates", "--group").items
    assert (group["title"], group["agents"]) == ("Add a migration", ["ada", "bob"])
    assert read("curate", "show", "ada", "c-2").returncode == 2
    assert control.run("curate", "show", "ada", "c-1", user=bob).returncode == 3

    far.check("agentctl", "curate", "adopt", "ada", "c-1")

    history = read("curate", "history", "all", "add-migration")
    assert history.returncode == 0
    assert [(it["agent"], it["action"]) for it in history.items] == [("ada", "create")]
    logged = {(it["verb"], it["claimed_caller"]) for it in far.run("audit").items}
    assert logged >= {("curate.show", "op"), ("curate.history", "op")}

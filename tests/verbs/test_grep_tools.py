import json

import pytest

from agentctl.fleet import wire
from agentctl.fleet.merge import Merge
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.tools import hint_at_a_kind, kind_of
from agentctl.verbs.answer import AgentCounts, Answer
from agentctl.verbs.table import make_query
from tests.support.transcripts import ago, call, result, write_claude


def write_codex(box, *calls):
    items = []
    for id, (tool, arguments) in enumerate(calls):
        made = {"name": tool, "arguments": json.dumps(arguments), "call_id": str(id)}
        items += [
            {"type": "function_call", **made},
            {"type": "function_call_output", "call_id": str(id), "output": "pear"},
        ]
    records = [("session_meta", {"id": "c1"}), *(("response_item", it) for it in items)]
    lines = [{"timestamp": ago(minutes=1), "type": kind, "payload": it} for kind, it in records]
    path = box.home / ".codex/sessions/2026/12/01/rollout-2026-12-01T00-00-00-c1.jsonl"
    box.write(path, "".join(json.dumps(line) + "\n" for line in lines))


@pytest.fixture
def mixed(box):
    names = ("Bash", "Read", "Edit", "Write", "WebFetch", "Grep")
    write_claude(box, *(it for n in names for it in (call(n, n, {"x": "pear"}), result(n, "pear"))))
    write_codex(
        box,
        ("exec_command", {"cmd": "make pear | head -n 5"}),
        ("shell_command", {"command": "sed -n 1,20p pear.py"}),
        ("shell", {"command": ["apply_patch", "*** Begin Patch\n*** Add File: pear.py\n"]}),
    )
    return box


@pytest.mark.parametrize(
    ("tool", "found", "hint"),
    [
        ("shell", "Bash exec_command shell shell_command", None),
        ("read", "Read shell_command", None),
        ("edit", "Edit Write shell", None),
        ("WEB", "WebFetch", None),
        ("Edit", "Edit", "--tool edit"),
        ("bash", "Bash", "--tool shell"),
        ("exec_command", "exec_command", "--tool shell"),
        ("Grep", "Grep", None),
    ],
)
def test_a_kind_matches_in_every_runtime_and_a_name_says_what_it_skips(mixed, tool, found, hint):
    answer = mixed.ask("sessions.grep", pattern="pear", tool=tool)

    assert sorted(hit["tool"] for hit in answer["items"]) == sorted(found.split() * 2)
    assert [f"`{hint}`" in it["message"] for it in answer["warnings"]] == [True] * bool(hint)


def test_no_name_is_of_two_kinds():
    for runtime in RUNTIMES.values():
        assert {"shell", "read", "edit"} <= runtime.tools.keys()
        assert all(kind_of(it) == kind for kind, names in runtime.tools.items() for it in names)


def test_a_name_that_all_share_gets_no_hint():
    assert hint_at_a_kind("Bash", ["claude", "pi", "opencode", "copilot"]) is None


def test_a_fleet_hints_once():
    merge = Merge(make_query("sessions.grep", {"pattern": "x", "tool": "Bash"}), 2)
    for name in ("ada", "bob"):
        warnings = [{"agent": name, "code": "tool_named_otherwise", "message": name}]
        sent = {"agents": {"asked": 1, "answered": 1}, "warnings": warnings}
        merge.add([name], wire.reply(sent), "it")

    assert [it.agent for it in merge.result().warnings] == ["ada"]


def test_a_host_that_takes_a_kind_for_a_name_is_named():
    query = make_query("sessions.grep", {"pattern": "x", "tool": "shell"})
    merge, nothing = Merge(query, 3), Answer(agents=AgentCounts(asked=1, answered=1))

    merge.add(["ada"], wire.reply_to(query, nothing), "host 'new'")
    merge.add(["bob", "cy"], wire.reply(nothing), "host 'old'")

    [warning] = merge.result().warnings
    assert warning.code == "tool_kind_unknown" and "host 'old'" in warning.message

"""`reads` and `permissions`, as an operator types them."""

import json

import pytest

from agentctl.store.ledger.checking import BadFile
from agentctl.store.ledger.manifest import manifest_from
from agentctl.store.ledger.yaml_file import parse_mapping

BOTH = {"team": "billing", "env": "eu west"}


@pytest.fixture
def agents(box):
    box.write(box.root / "etc/agents/ada.yaml", "runtime: claude\n")
    return lambda *words: box.run("agents", *words)


def value(agents, key):
    return json.loads(agents("get", "ada", key).stdout)["value"]


def manifest(text):
    return manifest_from(parse_mapping(text, "m.yaml"), "m.yaml").agents


@pytest.mark.parametrize(
    "typed",
    [
        "team=billing,env=eu west",
        " team = billing , env==eu west",
        "team=billing env=eu west",
        "[team=billing, env=eu west]",
        "{team: billing, env: eu west}",
    ],
)
def test_a_selector_means_the_same_however_it_is_typed(agents, typed):
    assert json.loads(agents("set", "ada", "reads", typed).stdout)["needs_apply"] is False
    assert value(agents, "reads") == BOTH
    assert manifest(f"agents:\n  a:\n    Reads: {typed}\n")["a"].reads == BOTH


@pytest.mark.parametrize(
    "typed", ["", " ", "{}", "[]", "all", "team=", "=x", "team=a,", "team!=a", "team=a,team=b"]
)
def test_an_empty_or_malformed_selector_is_refused(agents, typed):
    agents("set", "ada", "reads", "team=billing")
    done = agents("set", "ada", "reads", typed)
    assert done.returncode == 2 and "reads" in done.stdout + done.stderr
    assert value(agents, "reads") == {"team": "billing"}
    with pytest.raises(BadFile, match=r"line 3: agents\.a\.reads"):
        manifest(f"agents:\n  a:\n    reads: {typed if typed in ('{}', '[]') else repr(typed)}\n")


def test_reads_goes_neither_with_admin_nor_in_ones_own_settings(agents):
    assert agents("set", "self", "reads", "team=billing").returncode == 2
    agents("set", "ada", "admin", "true")
    done = agents("set", "ada", "reads", "team=billing")
    assert done.returncode == 2 and "unset one of them" in done.stdout + done.stderr
    with pytest.raises(BadFile, match="agent 'a' with the manifest's defaults: `admin`"):
        manifest("defaults: {admin: true}\nagents:\n  a: {reads: team=billing}\n")


def test_rules_keep_their_commas_and_unsetting_the_last_leaves_no_key(agents):
    done = agents("set", "ada", "permissions.allow", '["Read(a,b)", Bash(ls *), "Read(a,b)"]')
    assert json.loads(done.stdout)["needs_apply"] is True
    agents("set", "ada", "permissions.deny", "Bash(cut -f1,2 *)")
    assert value(agents, "permissions") == {
        "allow": ["Read(a,b)", "Bash(ls *)"],
        "deny": ["Bash(cut -f1,2 *)"],
    }
    for bad in ("Bash(ls *)", '["unclosed]', "[[a]]", json.dumps([f"T{n}" for n in range(501)])):
        assert agents("set", "ada", "permissions.deny", bad).returncode == 2
    agents("unset", "ada", "permissions.allow")
    assert value(agents, "permissions") == {"deny": ["Bash(cut -f1,2 *)"]}
    agents("unset", "ada", "permissions.deny")
    assert json.loads(agents("get", "ada").stdout)["settings"] == {"runtime": "claude"}


def test_an_agents_rules_add_to_the_manifests_default_ones():
    found = manifest(
        "defaults:\n  permissions: {allow: [A, B], deny: [D]}\n"
        "agents:\n  a:\n  b: {permissions: {allow: [C], deny: [B]}}\n  c:\n    permissions:\n"
    )
    assert {name: it.given().get("permissions") for name, it in found.items()} == {
        "a": {"allow": ["A", "B"], "deny": ["D"]},
        "b": {"allow": ["A", "C"], "deny": ["D", "B"]},
        "c": None,
    }

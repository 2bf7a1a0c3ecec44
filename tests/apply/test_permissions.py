"""An entry's rules in each runtime's settings, beside a person's own."""

import json

import pytest

from agentctl.apply import syntax
from agentctl.apply.spec import Spec
from agentctl.apply.survey import plan_of
from agentctl.apply.worker import execute
from agentctl.core.home import Home
from agentctl.store.ledger.roster import Member
from tests.e2e.test_claude_calls import managed
from tests.runtimes.test_conformance import declare, files
from tests.support.faults import each_kill
from tests.support.system import require_root_and

CLAUDE, OPENCODE = ".claude/settings.json", ".config/opencode/opencode.jsonc"
RULES = {"allow": ["Bash(make *)", "Bash(ls *)"], "deny": ["Bash(git push *)"]}
COMMENTED = """\
{
  // mine
  "permission": {
    "edit": "ask", // careful
    "bash": {
      "*": "ask",
      "ls *": "allow" // harmless
    }
  }
}
"""
THEIRS = [
    ("claude", CLAUDE, None),
    (
        "claude",
        CLAUDE,
        json.dumps({"permissions": {"allow": ["Bash(ls *)"], "deny": []}}, indent=2),
    ),
    ("hermes", ".hermes/config.yaml", None),
    (
        "hermes",
        ".hermes/config.yaml",
        "command_allowlist:\n- ls * # mine\napprovals:\n  deny: []\n",
    ),
    ("codex", ".codex/rules/default.rules", 'prefix_rule(pattern=["ls"], decision="allow")\n'),
    ("opencode", OPENCODE, None),
    ("opencode", OPENCODE, COMMENTED),
    (
        "opencode",
        OPENCODE,
        "\ufeff" + COMMENTED.replace('"allow"', '"allow",').replace("\n", "\r\n"),
    ),
    ("opencode", OPENCODE, '{"permission": "ask"}'),
    ("opencode", OPENCODE, '{"permission": {"bash": "ask"}}'),
    ("opencode", ".config/opencode/opencode.json", '{"permission": {"bash": "ask"}}'),
]


def apply(box, *words, status=0, **options):
    done = box.run("apply", "self", *words, **options)
    assert done.returncode == status, done.stdout
    return done.json()


def said(result, code):
    return [it["message"] for it in result["warnings"] + result["errors"] if it["code"] == code]


def read(box, name):
    return syntax.parse(box.home / name, (box.home / name).read_bytes())


def of_runtimes(box):
    return {path: text for path, text in files(box).items() if "/agentctl/" not in f"/{path}"}


@pytest.mark.parametrize(("runtime", "path", "text"), THEIRS)
def test_rules_go_in_once_and_only_ours_come_out(box, runtime, path, text):
    if text:
        box.write(path, text)
    untouched = of_runtimes(box)
    declare(box, runtime=runtime)
    apply(box)
    plain = of_runtimes(box)

    declare(box, runtime=runtime, permissions=RULES)
    assert not said(apply(box), "allow_not_kept")
    assert "push" in str(of_runtimes(box)) and "make" in str(of_runtimes(box))
    assert apply(box)["changes"] == []
    declare(box, runtime=runtime, permissions={"deny": ["Bash(curl *)"]})
    apply(box)
    assert "push" not in str(of_runtimes(box)) and "curl" in str(of_runtimes(box))
    declare(box, runtime=runtime)
    apply(box)
    assert of_runtimes(box) == plain

    declare(box, runtime=runtime, permissions=RULES, mcp=True)
    apply(box)
    apply(box, "--remove")
    assert of_runtimes(box) == untouched


def test_a_deleted_rule_is_drift_and_one_that_a_person_adds_is_not(box):
    declare(box, runtime="claude", permissions=RULES)
    apply(box)
    settings = read(box, CLAUDE)
    settings["permissions"]["allow"].insert(1, "WebSearch")
    box.write(CLAUDE, json.dumps(settings))
    assert box.run("diff", "self").returncode == 0

    del settings["permissions"]["deny"]
    box.write(CLAUDE, json.dumps(settings))
    differs = box.run("diff", "self")
    assert differs.returncode == 5
    assert [it["diff"] for it in differs.json()["changes"]] == [
        ['+permissions.deny: "Bash(git push *)"']
    ]
    apply(box)
    assert read(box, CLAUDE)["permissions"]["deny"] == RULES["deny"]
    apply(box, "--remove")
    assert read(box, CLAUDE) == {"permissions": {"allow": ["WebSearch"]}}


def test_a_persons_deny_wins_over_an_allow_and_over_mcp(box):
    theirs = {"deny": ["Bash(ls *)", "mcp__agentctl"], "ask": ["Bash(make *)"]}
    box.write(CLAUDE, json.dumps({"permissions": theirs}))
    declare(box, runtime="claude", mcp=True, permissions={"allow": RULES["allow"]})
    result = apply(box)
    assert read(box, CLAUDE)["permissions"] == theirs | {"allow": ["Bash(make *)"]}
    denied, asked = said(result, "allow_not_kept")
    assert "Bash(ls *)" in denied and "`permissions.ask`" in asked
    assert said(result, "mcp_not_allowed")


@pytest.mark.parametrize(
    ("runtime", "rule", "why"),
    [
        ("claude", "git push *", "a rule is `Tool`"),
        ("claude", "Bash(git push", "a rule is `Tool`"),
        ("claude", "Bash()", "empty"),
        ("claude", "Bsah(rm *)", "did you mean 'Bash'"),
        ("claude", "Webfetch", "did you mean 'WebFetch'"),
        ("claude", "Bash(git:* main)", "only at the end"),
        ("claude", "Write(.env)", "`Edit(PATH)`"),
        ("claude", "WebFetch(example.com)", "domain:"),
        ("claude", "WebSearch(a*)", "no wildcard"),
        ("claude", "mcp__docs(x)", "parentheses"),
        ("pi", "Bash(rm *)", "no permissions"),
        ("cursor", "Bash(rm *)", "only reads it"),
        ("hermes", "Read(.env)", "only for commands"),
        ("hermes", 'prefix_rule(pattern=["rm"])', "only for commands"),
        ("codex", "Bash(rm)", "first words"),
        ("codex", "Bash(git * --force *)", "first words"),
        ("codex", 'prefix_rule(pattern=[print("x")])', "first words"),
        ("codex", 'prefix_rule(pattern=[], decision="forbidden")', "a list of words"),
        ("codex", 'prefix_rule(pattern=["rm"], decision="prompt")', "does not belong"),
        ("codex", "Bash(rm $HOME *)", "a variable"),
        ("codex", "Bash(CI=1 make *)", "a variable"),
        ("hermes", r"Bash(rm \*)", "otherwise than Claude Code"),
        ("opencode", "Bash(curl * | sh)", "by itself"),
        ("opencode", "Read(.env)", "its own form"),
        ("opencode", "Write", "no permission 'write'"),
        ("opencode", '{"webfetch": {"*.test": "deny"}}', "as a whole"),
        ("opencode", '{"edit": "ask"}', "does not belong"),
    ],
)
def test_a_deny_that_would_not_hold_is_an_error(box, runtime, rule, why):
    declare(box, runtime=runtime, permissions={"deny": [rule]})
    [message] = said(apply(box, status=1), "deny_not_enforced")
    assert rule in message and why in message


def test_such_a_deny_never_looks_well_and_stops_nothing_else(box):
    declare(box, runtime="hermes", permissions={"deny": ["Read(.env)", "rm *"], "allow": ["Edit"]})
    assert said(apply(box, status=1), "allow_not_kept")
    assert read(box, ".hermes/config.yaml")["approvals"] == {"deny": ["rm *"]}
    assert box.run("diff", "self").returncode == 1
    failed = [it["message"] for it in box.run("doctor", "self").items if it["result"] == "fail"]
    assert any("will not deny `Read(.env)`" in it for it in failed)

    box.write(".hermes/config.yaml", "terminal:\n  backend: modal\n")
    assert "run in modal" in str(said(apply(box, status=1), "deny_not_enforced"))


def test_a_policy_that_voids_a_users_rules_is_named(box):
    require_root_and("unshare")
    prefix = managed(box, {"managed-settings.json": {"allowManagedPermissionRulesOnly": True}})
    declare(box, runtime="claude", permissions=RULES)
    [message] = said(apply(box, status=1, prefix=prefix), "deny_not_enforced")
    assert "/etc/claude-code/managed-settings.json" in message


def test_a_list_of_the_wrong_type_is_left_as_it_is(box):
    path = box.write(CLAUDE, text := '{"permissions": {"deny": "Bash"}}')
    declare(box, runtime="claude", permissions=RULES)
    assert "`permissions.deny` is not a list" in said(apply(box, status=1), "bad_settings")[0]
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("earlier", "own", "order", "unkept"),
    [
        ({}, {"bash": {"*": "ask"}}, "* | git * | git push *", None),
        ({}, {"bash": {"git gc": "deny", "x": "ask"}}, "git * | git gc | x | git push *", None),
        ({"bash": "ask"}, {}, "* | git * | git push *", None),
        ({"bash": {"git gc": "deny"}}, {}, "git push *", "allow_not_kept"),
        ({}, {"*": "deny"}, "git push *", "allow_not_kept"),
        ({"bash": "deny"}, {}, "* | git push *", "allow_not_kept"),
        ({}, {"bash": {"x": "ask"}, "*": "allow"}, "x | git * | git push *", "deny_not_enforced"),
        ({}, {"bash": {"git push *": "allow"}}, "git push * | git *", "deny_not_enforced"),
    ],
)
def test_in_opencode_the_last_match_wins_so_order_is_kept(box, earlier, own, order, unkept):
    box.write(".config/opencode/opencode.json", json.dumps({"permission": earlier}))
    box.write(OPENCODE, json.dumps({"permission": own}, indent=2))
    rules = {"allow": ["Bash(git *)"], "deny": ["Bash(git push:*)"]}
    declare(box, runtime="opencode", permissions=rules)

    result = box.run("apply", "self").json()

    assert " | ".join(read(box, OPENCODE)["permission"]["bash"]) == order
    codes = [it for it in ("allow_not_kept", "deny_not_enforced") if said(result, it)]
    assert codes == ([unkept] if unkept else [])
    assert box.run("apply", "self").json()["changes"] == []


def test_in_opencode_a_deny_moves_only_when_a_later_rule_undoes_it(box):
    declare(box, runtime="opencode", permissions={"deny": RULES["deny"]})
    apply(box)
    for pattern, status in ("make *", 0), ("git *", 5):
        settings = read(box, OPENCODE)
        settings["permission"]["bash"][pattern] = "allow"
        box.write(OPENCODE, json.dumps(settings, indent=2))
        assert box.run("diff", "self").returncode == status
    apply(box)
    assert list(read(box, OPENCODE)["permission"]["bash"]) == ["make *", "git *", "git push *"]


@pytest.mark.parametrize(
    ("rule", "why"),
    [
        ("Bash(curl a.test/?q)", "`?` is a wildcard"),
        (r"Bash(rm \*)", "otherwise than Claude Code"),
        ("mcp__docs", "the server 'docs_admin' too"),
        ("mcp__external", "`external_directory` too"),
    ],
)
def test_an_allow_that_opencode_would_read_more_widely_is_left_out(box, rule, why):
    box.write(OPENCODE, json.dumps({"mcp": {"docs": {}, "docs_admin": {}}}))
    kept = ["mcp__docs_admin", "Bash(grep 'a|b' * 2>&1)"]
    declare(box, runtime="opencode", permissions={"allow": [rule, *kept]})
    [message] = said(apply(box), "allow_not_kept")
    assert why in message
    assert read(box, OPENCODE)["permission"] == {
        "docs_admin_*": "allow",
        "bash": {"grep 'a|b' * 2>&1": "allow"},
    }


@pytest.mark.parametrize("runtime", ["claude", "codex", "hermes", "opencode"])
def test_a_deny_that_is_narrower_than_claude_codes_is_named_as_it_goes_in(box, runtime):
    declare(box, runtime=runtime, permissions=RULES)
    assert "less widely" not in box.run("doctor", "self").stdout
    first, again = (said(apply(box), "deny_is_narrower") for _ in range(2))
    assert (["git push" in it for it in first], again) == ([True] * (runtime != "claude"), [])

    declare(box, runtime=runtime, permissions={"deny": ["Bash(*git push *)"]})
    assert "deny_is_narrower" not in box.run("apply", "self").stdout


@pytest.mark.parametrize(
    ("runtime", "path", "key", "theirs"),
    [
        ("claude", CLAUDE, "permissions", {"allow": ["mcp__agentctl__session_search"]}),
        ("opencode", OPENCODE, "permission", {"*": "ask", "agentctl_session_search": "allow"}),
    ],
)
def test_a_person_who_allowed_some_of_our_tools_is_not_given_the_rest(
    box, runtime, path, key, theirs
):
    box.write(path, json.dumps({key: theirs}))
    declare(box, runtime=runtime, mcp=True)
    assert not said(apply(box), "mcp_not_allowed")
    assert read(box, path)[key] == theirs

    declare(box, runtime=runtime, mcp=True, permissions={"allow": ["mcp__agentctl"]})
    apply(box)
    assert read(box, path)[key] != theirs


def test_a_persons_own_wait_for_codexs_servers_stays(box):
    box.write(path := ".codex/config.toml", "mcp_optional_startup_grace_ms = 0\n")
    for mcp in True, False:
        declare(box, runtime="codex", mcp=mcp)
        apply(box)
        assert read(box, path)["mcp_optional_startup_grace_ms"] == 0


@pytest.mark.parametrize(("runtime", "path"), [("claude", CLAUDE), ("opencode", OPENCODE)])
def test_a_kill_while_one_rule_replaces_another_leaves_both_ours(box, runtime, path):
    home = Home(agent="self", path=box.home, workspace=box.home, env=box.env)

    def allow(*rules):
        spec = Spec(member=Member(name="self"), runtimes=[runtime], allow=rules)
        list(execute([it for it in plan_of(spec, home).changes if it.path], box.home))

    box.write(path, "{}")
    allow()
    plain, kills = read(box, path), 0
    allow("Bash(old *)")
    for kills in each_kill(lambda: allow("Bash(new *)")):
        allow()
        assert read(box, path) == plain, kills
        allow("Bash(old *)")
    assert kills > 3

"""Each suggested rule lets its call through the real Claude Code, which refused it before.

No two calls of a run share a rule, so a call that passes does so by its own.
"""

import json
import sys

from tests.support.model_server import ToolCall
from tests.support.runtimes import BIN, KEY
from tests.support.system import wait_for
from tests.support.terminal import Terminal

STAND_INS = ("tool", "npm", "git", "make", "cargo", "python3", "sudo", "pytest")
COMMIT = "git commit -m \"$(cat <<'EOF'\nMend it\n\n(Twice.)\nEOF\n)\""
SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("docs")
server.tool(name="look-up")(lambda: "pears")
server.run()
"""


def write(path):
    return ToolCall("Write", {"file_path": str(path), "content": "x"})


def cases(work, out, url):
    """Each call with its rules, or with some words of why it has none."""
    return [
        ("npm publish --tag a", ["Bash(npm publish --tag a)"]),
        ("FOO=1 npm test", ["Bash(FOO=1 npm test)"]),
        ("CI=1 NODE_ENV=test npm run build", ["Bash(npm run build)"]),
        ('A="x y" tool a', ['Bash(A="x y" tool a)']),
        ("timeout 5 make lint 2>&1 | tail -5", ["Bash(make lint)"]),
        (f"cd {work} && git add . && git status", ["Bash(git add *)"]),
        ("cargo build && cargo test", ["Bash(cargo build)", "Bash(cargo test)"]),
        ("if [ -f f ]; then npm ci; fi", ["Bash(npm ci)"]),
        ("make docs > docs.log", [f"Edit(/{work}/docs.log)", "Bash(make docs)"]),
        ("cat > notes <<'E'\nrm $x\nE", [f"Edit(/{work}/notes)"]),
        (COMMIT, ["Bash(git commit *)"]),
        ("find . -name old -delete", ["Bash(find . -name old -delete)"]),
        ("tool \"(b\" 'c\\d'", ["Bash(tool \"\\(b\" 'c\\\\d')"]),
        ("python3 report.py", ["Bash(python3 report.py)"]),
        ("python3 -m pytest -q", ["Bash(python3 -m pytest -q)"]),
        ("sudo tool restart", ["Bash(sudo tool restart)"]),
        ("echo a | tee copy.txt", [f"Edit(/{work}/copy.txt)", "Bash(tee copy.txt)"]),
        ("cp sub/f g && mv g h", ["Bash(cp sub/f g)", "Bash(mv g h)"]),
        ("touch made", ["Bash(touch *)"]),
        (f"mkdir {out}/new", [f"Edit(/{out}/new)", "Bash(mkdir *)"]),
        (f"head -n 1 '{out}/a b'", [f"Read(/{out}/a b)"]),
        (f"ls {out}/listed/", [f"Read(/{out}/listed/**)"]),
        ("cat ~/notes", ["Read(~/notes)"]),
        (write(work / "app/[id]/page.tsx"), [f"Edit(/{work}/app/\\[id\\]/page.tsx)"]),
        (write(work / "a (1)*.md"), [f"Edit(/{work}/a (1)\\*.md)"]),
        (ToolCall("Read", {"file_path": f"{out}/{{c}}"}), [f"Read(/{out}/{{c}})"]),
        (ToolCall("WebFetch", {"url": url, "prompt": "?"}), ["WebFetch(domain:127.0.0.1)"]),
        (ToolCall("Skill", {"skill": "ship"}), ["Skill(ship)"]),
        (ToolCall("mcp__docs__look-up", {}), ["mcp__docs__look-up"]),
        ("npm outdated >> ~/log", "redirection"),
        ("read a; make read", "this use of `read`"),
        ("tool $(echo a)", "substitution"),
        ("npm install &", "background"),
        ("(npm audit)", "subshell"),
        ("for f in a b; do make $f; done", "loop"),
        ("find . -name '*.old' -delete", "wildcard"),
        ("rm -f *.old", "wildcard"),
        ("cp -r sub copy", "with options"),
        ("python3 -c 'print(1)'", "any command"),
        ("echo true | tool", "any command"),
        ("pytest > .git/log", "protected"),
        (write(work / ".claude/settings.json"), "protected"),
        (write(work / "what?"), "cannot spell"),
        (write(work / "link/file"), "link"),
        ("cd sub && git push", "after a `cd`"),
    ]


def claude_with_no_rules(box, runtimes, **permissions):
    for name in STAND_INS:
        box.write(box.root / "bin" / name, "#!/bin/sh\n").chmod(0o755)
    box.env["PATH"] = f"{box.root}/bin:{box.env['PATH']}"
    claude = runtimes.in_sandbox(box, "claude")
    path = claude.root / "settings.json"
    more = {"permissions": permissions, "skipWebFetchPreflight": True}
    path.write_text(json.dumps(json.loads(path.read_text()) | more))
    return claude


def test_each_rule_unblocks_its_call_and_is_not_suggested_again(box, runtimes, model_server):
    claude = claude_with_no_rules(box, runtimes)
    work, out = box.workspace, box.root / "out"
    for path in (work / "sub/f", out / "a b", out / "{c}", out / "listed/f", box.home / "notes"):
        box.write(path, "pears")
    box.write(".claude/skills/ship/SKILL.md", "---\nallowed-tools: Bash(ship)\n---\nShip it.\n")
    (work / "link").symlink_to(out)
    server = {"command": sys.executable, "args": ["-c", SERVER]}
    listed = cases(work, out, model_server.url)

    def decisions():
        calls = [claude.bash(it) if isinstance(it, str) else it for it, _ in listed]
        model_server.script(*calls, "Done.")
        claude.prompt("Work.", "--mcp-config", json.dumps({"mcpServers": {"docs": server}}))
        rows = box.items("sessions.perms", all=True)[: len(listed)]
        return [row["decision"] for row in reversed(rows)]

    def advice():
        rows = box.items("sessions.perms")
        parts = [it for row in rows for it in row.get("variants", [row])]
        parts.sort(key=lambda it: it["last_seen"])
        return [it.get("suggested_rules") or it["why_no_rule"] for it in parts]

    assert decisions() == ["denied"] * len(listed)
    given = advice()
    for (call, want), got in zip(listed, given, strict=True):
        assert want == got or (isinstance(want, str) and want in got), call

    rules = [rule for it in given if isinstance(it, list) for rule in it]
    box.run("agents", "set", "self", "permissions.allow", "--add", json.dumps(rules))
    done = box.run("apply", "self")
    assert done.returncode == 0 and "not_kept" not in done.stdout, done.stdout

    for before, after in zip(given, advice(), strict=True):
        assert after.startswith("already allowed by") == isinstance(before, list), after
    assert decisions() == ["allowed" if isinstance(it, list) else "denied" for it in given]


def test_only_what_a_person_was_asked_and_approved_is_ranked(box, runtimes, model_server):
    claude = claude_with_no_rules(
        box, runtimes, allow=["Bash(make *)"], ask=["Bash(git push *)"], defaultMode="default"
    )
    welcomed = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [KEY]},
        "projects": {str(box.workspace): {"hasTrustDialogAccepted": True}},
    }
    box.write(".claude.json", json.dumps(welcomed))
    asked = ["git add first", "git add second", "git push third"]
    calls = map(claude.bash, ["ls", "make all", *asked])
    model_server.script(*calls, "All finished.", when=lambda request: "Bash" in request.tools)
    terminal = Terminal(["env", "-C", box.workspace, BIN / "claude", "Work."], box.env, 100, 50)
    try:
        # A key that comes just as a question opens is ignored, so it is pressed until it counts.
        wait_for(lambda: approves(terminal), "the last reply", seconds=90)
        wait_for(lambda: len(box.items("sessions.perms", all=True)) == 5, "five decisions")
    finally:
        terminal.close()

    often, once = box.items("sessions.perms", approved=True)

    assert (often["count"], often["suggested_rule"]) == (2, "Bash(git add *)")
    assert (once["count"], once["decision"], once["cause"]) == (1, "allowed", "user")
    assert once["why_no_rule"].startswith("the ask rule Bash(git push *) in")


def approves(terminal):
    screen = terminal.screen()
    if "Do you want to proceed?" in screen:
        terminal.press("Enter")
    return "All finished." in screen

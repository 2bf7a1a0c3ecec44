"""`agents set --add`."""

import json


def add(box, key, value):
    return box.run("agents", "set", "self", key, "--add", value)


def test_rules_are_added_once_and_the_others_stay(box):
    odd = "Bash(tool \"é, b\" 'c' \\(d\\) 🍐)"
    add(box, "permissions.deny", "Bash(rm *)")
    add(box, "permissions.allow", "Read")

    done = add(box, "permissions.allow", json.dumps([odd, "Read"], ensure_ascii=False)).json()

    assert done["settings"]["permissions"] == {"allow": ["Read", odd], "deny": ["Bash(rm *)"]}
    assert not add(box, "permissions.allow", odd).json()["changed"]
    assert not add(box, "permissions.allow", "").json()["changed"]
    assert "in both" in add(box, "permissions.allow", "Bash(rm *)").stderr


def test_only_rules_can_be_added_to(box):
    done = add(box, "adopt", "review")

    assert done.returncode == 2 and "--add is for" in done.stderr
    assert not (box.home / ".config/agentctl/self.yaml").exists()

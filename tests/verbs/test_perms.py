import json

import pytest

from agentctl.store.journal.lanes import SessionLane, lane_log
from tests.support.sandbox import FIXTURES
from tests.support.transcripts import FORK, SESSION, ago, call, result, user, write_claude

CWD = "/home/ada/code/billing_api.v2"
HEADLESS_REFUSALS = {
    ("Bash", "rm", "rule", None),
    ("Read", f"{CWD}/.env", "rule", None),
    ("Write", f"{CWD}/NOTES.md", "unattended", f"Edit(/{CWD}/NOTES.md)"),
    ("Bash", "/etc/shells", "unattended", "Read(//etc/shells)"),
}


def summary(rows):
    return {(row["tool"], row["subject"], row["cause"], row.get("suggested_rule")) for row in rows}


def test_refusals_are_grouped_with_their_cause_and_a_rule_only_where_nobody_said_no(sample):
    answer = sample.ask("sessions.perms")

    assert summary(answer["items"]) >= HEADLESS_REFUSALS | {("Bash", "git push", "user", None)}
    assert sum(row["count"] for row in answer["items"]) == 7
    assert [warning["code"] for warning in answer["warnings"]] == ["not_recorded"]


def test_old_claude_gives_the_same_refusals_from_text_alone(box):
    rows = box.with_home(FIXTURES / "claude-2.1.81").items("sessions.perms")

    assert summary(rows) >= HEADLESS_REFUSALS
    assert sum(row["count"] for row in rows) == 6


def test_all_tells_a_persons_approval_from_a_rules(sample):
    rows = sample.items("sessions.perms", all=True, lane="interactive")

    assert [(row["input"]["command"], row["decision"], row["cause"]) for row in rows[-4:]] == [
        ("python3 -m site --user-base", "allowed", "rule"),
        ("python3 -m site --user-base", "allowed", "user"),
        ("git push origin main", "denied", "user"),
        ("touch TAGGED", "allowed", "user"),
    ]


@pytest.mark.parametrize(
    ("text", "fields", "cause"),
    [
        ("The user doesn't want to take this action right now. STOP", {}, "user"),
        ("Permission for this tool use was denied. The tool use was rejected", {}, "user"),
        (
            "Permission for this action was denied by the Claude Code auto mode classifier.",
            {},
            "classifier",
        ),
        ("No.", {"toolDenialKind": "automode-blocked"}, "classifier"),
        ("This Bash command contains multiple operations. The following", {}, "unattended"),
        ("PreToolUse:Bash hook error: not on Fridays", {}, "hook"),
        (
            "Not on Fridays",
            {"permissionDecision": {"decision": "reject", "source": "hook"}},
            "hook",
        ),
        ("Permission to use Bash with command a\nb has been denied.", {}, "rule"),
    ],
)
def test_each_form_of_refusal_has_its_cause(box, text, fields, cause):
    write_claude(box, call("t", "Bash", {"command": "make"}), result("t", text, True, **fields))

    assert [row["cause"] for row in box.items("sessions.perms")] == [cause]


@pytest.mark.parametrize(
    ("text", "is_error"),
    [
        ("<tool_use_error>Sibling tool call errored</tool_use_error>", True),
        ("<tool_use_error>Cancelled: parallel tool call Bash(ls) errored</tool_use_error>", True),
        ("[Request interrupted by user for tool use]", True),
        ("Exit code 1\ncat: /etc/shadow: Permission denied", True),
        ("Exit code 1\nThis command requires approval", True),
        ("This command requires approval", False),
    ],
)
def test_look_alikes_are_no_refusal(box, text, is_error):
    write_claude(box, call("t", "Read", {}), result("t", text, is_error), user(text))

    assert box.items("sessions.perms", all=True) == []


def test_repeats_count_but_a_forks_copies_do_not(box):
    records = []
    for day in range(8, 0, -1):
        records += [
            call(f"t{day}", "Bash", {"command": "cd /srv/app && CI=1 npm publish"}),
            result(f"t{day}", "This command requires approval", True, timestamp=ago(days=day)),
        ]
    write_claude(box, *records)
    write_claude(box, *records, session=FORK)

    (row,) = box.items("sessions.perms")

    assert (row["count"], row["suggested_rule"]) == (8, "Bash(npm publish)")
    assert row["first_seen"] == records[1]["timestamp"]
    assert row["last_seen"] == records[-1]["timestamp"]
    assert box.items("sessions.perms", since="60h")[0]["count"] == 2
    assert box.items("sessions.perms", lane="cron") == []


def test_inputs_are_redacted(box):
    command = {"command": "psql postgres://app:hunter2@db/app"}
    write_claude(
        box, call("t", "Bash", command), result("t", "This command requires approval", True)
    )

    assert "hunter2" not in json.dumps(box.items("sessions.perms", all=True))
    assert box.items("sessions.perms", all=True, redact=False)[0]["input"] == command


def test_a_fork_in_another_lane_does_not_inherit_refusals(box):
    records = call("t", "Bash", {}), result("t", "This command requires approval", True)
    write_claude(box, *records)
    write_claude(box, *records, user("go on"), session=FORK)
    entry = SessionLane(runtime="claude", session_id=SESSION, lane="cron")
    lane_log(box.home).append(entry)

    assert [row["count"] for row in box.items("sessions.perms", lane="cron")] == [1]
    assert box.items("sessions.perms", lane="interactive") == []


SEVERAL = "This Bash command contains multiple operations. The following part requires approval: "


@pytest.mark.parametrize(
    ("command", "refusal", "rule"),
    [
        ("ls && git push -f", SEVERAL + "git push -f", "Bash(git push -f)"),
        ("ls; cat /etc/x", "cat in '/etc/x' was blocked. For security", "Read(//etc/x)"),
        ("ls ~/x/", "ls in '~/x/' was blocked. For security", "Read(~/x/**)"),
        ("rm /etc/x", "rm in '/etc/x' was blocked. For security", None),
        ("export A=1; make test", "", None),
        ("# tidy\nfor f in a b; do rm $f; done", "", None),
        ("if [ -f x ]; then npm ci; fi", "", "Bash(npm ci)"),
        ("git -C /srv push origin", "", "Bash(git -C /srv push origin)"),
        ("git -c password=hunter2x push", "", None),
        ("ls && git -c password=hunter2x push", SEVERAL + "git -c password=hunter2x push", None),
    ],
)
def test_a_suggested_rule_is_for_the_command_that_was_refused(box, command, refusal, rule):
    refusal = refusal or "This command requires approval"
    write_claude(box, call("t", "Bash", {"command": command}), result("t", refusal, True))

    (row,) = box.items("sessions.perms")

    assert row.get("suggested_rule") == rule
    assert "hunter2x" not in json.dumps(row)

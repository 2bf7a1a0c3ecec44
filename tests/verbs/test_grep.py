"""`sessions grep` on homes that the real runtimes wrote."""

import json
import shutil

import pytest

from agentctl.core.errors import BadInput
from tests.support.sandbox import FIXTURES
from tests.support.transcripts import call, pi_entry, reply, result, user, write_claude, write_pi

KEY = "sk-ant-" + "api03-" + "Zq7" * 30


def grep(box, pattern, **options):
    return box.items("sessions.grep", pattern=pattern, **options)


def test_a_hit_says_where_it_is(sample):
    pi, claude = grep(sample, "never edit an applied migration", role=["user"])

    record = json.loads(open(claude["path"], "rb").readlines()[claude["line"] - 1])  # noqa: SIM115
    assert claude["event_id"] == record["uuid"] + ":0"
    assert claude["timestamp"] == record["timestamp"]
    assert claude["session_id"] == "488eb15a-d824-4c02-bdd2-b6db8894f84a"
    assert (claude["lane"], claude["cwd"]) == ("headless", "/home/ada/code/billing_api.v2")
    assert pi["session_id"] == "01a2ae12-e0be-7187-9515-28eb4118be5f"
    assert (pi["lane"], pi["cwd"]) == ("unknown", "/home/ada/code/billing_api.v2")
    assert pi["text"][pi["match_start"] : pi["match_end"]] == "never edit an applied migration"


@pytest.mark.parametrize("text", ['"größe" → 請求書 🚀', "C:\\data\\new\tand </b> &"])
def test_escaped_text_is_matched_as_it_was_typed(sample, text):
    hits = grep(sample, text, fixed_strings=True, role=["user"])

    assert [hit["runtime"] for hit in hits] == ["pi", "claude"]


@pytest.mark.parametrize(
    "pattern", ["rotate-logs", "parentUuid", "bW9jaw==", "toolu_01IQGx", "file_path", "sdk-cli"]
)
def test_listings_ids_signatures_and_json_syntax_never_match(sample, pattern):
    assert any(pattern.encode() in path.read_bytes() for path in sample.home.rglob("*.jsonl"))
    assert grep(sample, pattern) == []


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("Tag the build", ("user", "message", None, "interactive")),
        ("<bash-input>", ("user", "message", None, "interactive")),
        ("<bash-stdout>", ("system", "message", None, "interactive")),
        ("Request interrupted", ("system", "message", None, "interactive")),
        ("<task-notification>", ("system", "message", None, "headless")),
        ("ARGUMENTS: for this week", ("system", "message", None, "headless")),
        ("being continued from", ("system", "summary", None, "headless")),
        ("explored a different", ("system", "summary", None, "unknown")),
        ('<skill name="release', ("system", "message", None, "unknown")),
        ("^for this week$", ("user", "message", None, "unknown")),
        ("touch TAGGED", ("assistant", "tool_call", "Bash", "interactive")),
        ("blocked by policy", ("tool", "tool_result", "bash", "unknown")),
        ("invoice 1330 reconciled", ("tool", "tool_result", "Bash", "headless")),
    ],
)
def test_each_event_has_its_role_kind_tool_and_lane(sample, pattern, expected):
    hits = grep(sample, pattern)

    assert [(hit["role"], hit["kind"], hit["tool"], hit["lane"]) for hit in hits] == [expected]


def test_a_subagents_event_carries_its_parents_session(sample):
    (hit,) = grep(sample, "List files that mention", lane="subagent")

    assert hit["session_id"] == "72b7937a-c668-4954-b01c-470d1f96623a"
    assert hit["role"] == "system"


def test_old_claude_is_read(box):
    box.with_home(FIXTURES / "claude-2.1.81")

    hits = grep(box, "rm -rf build", tool="bash")

    assert [(hit["kind"], hit["is_error"]) for hit in hits] == [
        ("tool_result", True),
        ("tool_call", False),
    ]


def test_moved_folders_are_followed(sample):
    expected = len(grep(sample, "migration"))
    shutil.move(sample.home / ".claude", sample.root / "claude")
    shutil.move(sample.home / ".pi/agent", sample.home / "pi")
    assert grep(sample, "migration") == []

    sample.env |= {"CLAUDE_CONFIG_DIR": str(sample.root / "claude"), "PI_CODING_AGENT_DIR": "~/pi"}

    assert len(grep(sample, "migration")) == expected > 0


def test_pis_session_folder_may_be_moved_by_variable_or_setting(box):
    write_pi(box, pi_entry("user", "pear a"), folder="by-variable")
    write_pi(box, pi_entry("user", "pear b"), folder="by-setting")
    box.env["PI_CODING_AGENT_SESSION_DIR"] = str(box.home / "by-variable")
    assert len(grep(box, "pear")) == 1

    box.write(".pi/agent/settings.json", '{"sessionDir": "~/by-setting"}')

    assert len(grep(box, "pear")) == 2


def test_anchors_are_by_line_and_case_matters(box):
    write_claude(box, user("one\nPear\nthree"))

    assert len(grep(box, "^Pear$")) == len(grep(box, "^pear$", ignore_case=True)) == 1
    assert grep(box, "pear") == []


def test_the_limit_keeps_the_newest_and_says_that_it_cut(box):
    write_claude(box, *(user(f"pear {n}") for n in range(201)))

    cut, whole = (box.ask("sessions.grep", pattern="pear", limit=n) for n in (None, 201))

    assert [hit["text"] for hit in cut["items"]] == [f"pear {n}" for n in range(200, 0, -1)]
    assert (cut["truncated"], whole["truncated"]) == (True, False)
    assert len(grep(box, "pear", limit=0)) == grep(box, "pear", count=True)[0]["count"] == 201


def test_context_gives_the_neighbouring_events(box):
    write_claude(box, user("a"), reply("pear 1"), user("pear 2"), reply("d" * 900), user("e"))

    second, first = grep(box, "pear", context=2)

    assert [event["text"] for event in first["before"]] == ["a"]
    assert [event["text"] for event in first["after"]] == ["pear 2", "d" * 500]
    assert [event["line"] for event in second["before"] + second["after"]] == [1, 2, 4, 5]
    assert "before" not in grep(box, "pear")[0]


@pytest.mark.parametrize("padding", range(225, 260, 11))
def test_a_snippet_never_shows_part_of_a_secret(box, padding):
    write_claude(box, user(f"{KEY} {'.' * padding} pear {'.' * padding} {KEY}"))

    (hit,) = grep(box, "pear")

    assert "Zq7" not in hit["text"]
    assert len(hit["text"]) <= 500
    assert hit["text"][hit["match_start"] : hit["match_end"]] == "pear"


@pytest.mark.parametrize("pattern", ["Zq7Zq7", "use (?=sk-ant)", "(?<=Zq7) now", "redacted"])
def test_a_pattern_learns_nothing_of_a_secret(box, pattern):
    write_claude(box, user(f"use {KEY} now"))

    assert grep(box, pattern) == []
    assert len(grep(box, pattern, redact=False)) == (pattern != "redacted")


def test_text_copied_from_a_hit_finds_it_again(box):
    write_claude(box, user(f"use {KEY} now"))
    (hit,) = grep(box, "use")

    assert "[redacted:" in hit["text"]
    assert [again["text"] for again in grep(box, hit["text"], fixed_strings=True)] == [hit["text"]]


def test_a_secret_is_known_by_its_input_key_in_hits_and_neighbours(box):
    write_claude(
        box, call("t", "Login", {"user": "pear", "password": "hunter2"}), result("t", "ok")
    )

    assert grep(box, "hunter2") == []
    assert "hunter2" not in json.dumps(grep(box, "ok", context=1))


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(pear", "missing \\)"),
        ("*pear", "nothing to repeat"),
        ("\\p{Nope}", "unknown property"),
        ("(a{9999}){9999}", "repeats more than"),
        ("(" * 2000 + ")" * 2000, "nested too deeply"),
        ("a" * 10_001, "longer than"),
        ("(?V0)(?V1)a", "incompatible"),
    ],
    ids=range(7),
)
def test_a_bad_pattern_is_refused_with_its_cause(box, pattern, cause):
    with pytest.raises(BadInput, match=cause):
        grep(box, pattern)


def test_a_session_is_named_by_any_unique_start_of_its_id(sample):
    assert {hit["session_id"][:8] for hit in grep(sample, ".", session="B5104")} == {"b5104a3a"}
    with pytest.raises(BadInput, match="starts 4 sessions"):
        grep(sample, ".", session="01a2ae1")
    missing = sample.ask("sessions.grep", pattern=".", session="nope")
    assert (missing["items"], missing["warnings"][0]["code"]) == ([], "unknown_session")


@pytest.mark.parametrize(
    "arguments",
    [
        {"args": ["pear", "--password", "hunter2xyz"]},
        {"env": [{"name": "DB_PASSWORD", "value": "hunter2xyz"}], "host": "pear"},
        {"password": {"value": "hunter2xyz"}, "host": "pear"},
    ],
)
def test_a_secret_is_known_by_a_name_beside_it(box, arguments):
    refusal = result("t", "This command requires approval", True)
    write_claude(box, call("t", "Deploy", arguments), refusal)

    shown = [grep(box, "approval", context=1), box.items("sessions.perms", all=True)]

    assert grep(box, "hunter2") == []
    assert all("pear" in text and "hunter2" not in text for text in map(json.dumps, shown))

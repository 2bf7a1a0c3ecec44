import json
import random
import time
from contextlib import closing

import pytest
import time_machine
import yaml

from agentctl.learn.mine import mine
from agentctl.learn.tune.task_sets import harvest
from agentctl.runtimes.hermes import OWN_QUERY
from tests.support.dreaming import ANCHOR, memory_reply
from tests.support.learning import learner_of
from tests.support.sandbox import FIXTURES
from tests.support.stores import HERMES_DB, add_hermes, hermes_call, hermes_result, load, said

SUMMARY = "[CONTEXT COMPACTION — REFERENCE ONLY] Earlier turns were compacted."
STAMPED = "---\nname: {}\ndescription: Old.\nmetadata:\n  created_by: agent\n---\nText.\n"


@pytest.fixture
def store(box):
    connection = load(box.with_home(FIXTURES / "hermes").home / HERMES_DB, "hermes")
    yield connection
    connection.close()


@pytest.fixture
def find(box):
    def find(pattern, *fields, **options):
        hits = box.items("sessions.grep", pattern=pattern, **options)
        return sorted(tuple(hit[it] for it in fields) if fields else hit["text"] for hit in hits)

    return find


def shown(box, session):
    return [(it["role"], it["text"]) for it in box.items("sessions.show", session=session)]


def compact(store, *messages):
    store.execute("UPDATE messages SET active = 0, compacted = 1 WHERE session_id = 's'")
    add_hermes(store, "s", *messages)


def test_text_is_found_however_deeply_it_is_quoted(store, find):
    chance = random.Random(6)
    texts = ["".join(chance.choices('ab"\\/é😀K\t ', k=12)) for _ in range(30)]
    for number, text in enumerate(texts):
        add_hermes(
            store,
            f"s{number % 3}",
            said("user", text),
            said("user", "\0json:" + json.dumps([{"type": "text", "text": text}])),
            hermes_call(f"c{number}", "terminal", {"command": text}),
            hermes_result(f"c{number}", "terminal", {"output": text}),
        )
    for text in texts:
        for ignore_case in (False, True):
            piece = text[2:9].swapcase() if ignore_case else text[2:9]
            expected = [it for it in texts if piece.lower() in it.lower()] * 4
            assert find(piece, fixed_strings=True, ignore_case=ignore_case) == sorted(expected)


@pytest.mark.parametrize("limit", [None, 100_000], ids=["joined", "too long to join"])
def test_the_first_look_at_a_session_drops_no_match(store, find, monkeypatch, limit):
    if limit:
        monkeypatch.setattr("agentctl.runtimes.database.MAX_VALUE_BYTES", limit)
    parts = said("user", "\0json:" + json.dumps([{"type": "text", "text": "x" * 60_000}]))
    add_hermes(store, "s", parts, parts, said("user", "pear"))
    assert find("pear") == ["pear"]


def test_a_huge_result_and_times_that_step_backwards(store, find):
    huge = hermes_result("c", "terminal", {"output": "word " * 4_000_000 + "pear"})
    add_hermes(
        store, "s", huge, said("user", "pear old", timestamp=1e9), said("user", "pear\u2028")
    )
    hits = find("pear", since="1d")
    assert len(hits) == 2 and max(map(len, hits)) <= 500


def test_images_ids_and_json_syntax_are_not_text(store, find):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,pear"}}
    add_hermes(store, "s", said("user", "\0json:" + json.dumps([image])))
    assert find("pear|exit_code|call_bd1e|vendor text") == []


def test_a_result_is_decoded_inside_a_wrapper_and_before_a_hint(store, find):
    wrapped = '<untrusted_tool_result source="web">\nData.\n\n{"page": "a\\npear"}\n'
    add_hermes(
        store,
        "s",
        hermes_result("a", "web", wrapped + "</untrusted_tool_result>"),
        hermes_result("b", "terminal", '{"output": "b\\npear", "exit_code": 2}\n\n[Hint: fig]'),
        hermes_result("c", "terminal", '{"output": "pear \\ud83c"}'),
        hermes_result("d", "terminal", "[1] pear"),
    )
    assert find("pear", "text", "is_error") == [
        ("[1] pear", False),
        ("a\npear", False),
        ("b\npear", True),
        ("pear \ufffd", False),
    ]
    assert find("fig") == ["[Hint: fig]"]


def test_a_spilled_result_is_searched_only_in_its_own_folder(box, store, find):
    inside, outside = box.root / "tmp/hermes-results/a.txt", box.home / "private.txt"
    for path in (inside, outside):
        box.write(path, "a pear")
        add_hermes(store, "s", hermes_result("a", "t", f"<persisted-output>\nsaved to: {path}\n"))
    assert find("pear") == ["a pear"]


def test_what_compactions_write_again_counts_once_and_a_real_repeat_twice(box, store):
    first, go_on = said("user", "first"), said("user", "go on")
    call = hermes_call("c", "terminal", {"command": "ls"})
    add_hermes(store, "s", first, go_on, said("assistant", "a"), go_on, call)
    add_hermes(store, "s", hermes_result("c", "terminal", "long"))
    compact(store, first, said("user", SUMMARY), go_on, call, hermes_result("c", "terminal", "cut"))
    add_hermes(store, "s", go_on)
    compact(store, first, said("assistant", SUMMARY + "2"), go_on)
    add_hermes(store, "s", go_on, first)

    assert [text for _, text in shown(box, "s")] == [
        *("first", "go on", "a", "go on", "ls", "long"),
        *(SUMMARY, "go on", SUMMARY + "2", "go on", "first"),
    ]
    assert len(box.items("sessions.grep", pattern="go on")) == 4
    assert {it["kind"] for it in box.items("sessions.grep", pattern="COMPACTION")} == {"summary"}


def test_a_branch_counts_under_its_parent_and_is_found_in_either(store, find):
    history = [said("user", "pear"), said("assistant", "ok")]
    add_hermes(store, "parent", *({**it, "timestamp": 1e9} for it in history), started_at=1e9)
    add_hermes(store, "branch", *history, said("user", "pear"), parent_session_id="parent")
    assert find("pear", "session_id") == [("branch",), ("parent",)]
    assert find("pear", "session_id", session="branch") == [("branch",)] * 2


def test_lanes_subagents_and_our_own_calls(box, store, find):
    for source in ("cron", "telegram", "tool"):
        add_hermes(store, source, said("user", "pear"), source=source)
    call = [said("user", OWN_QUERY), said("assistant", "pear")]
    add_hermes(store, "ours", *call, source="tool")
    box.write(".hermes/sessions/session_ours.json", json.dumps({"messages": call}))
    add_hermes(store, "child", said("user", "pear"), source="subagent", parent_session_id="cron")
    assert find("pear", "session_id", "lane") == [
        ("cron", "cron"),
        ("cron", "subagent"),
        ("telegram", "interactive"),
        ("tool", "headless"),
    ]
    (job,) = box.items("sessions.list", lane="cron")
    assert (job["title"], job["subagents"], job["size"]) == ("pear", 1, 8)


def test_context_stays_inside_the_session(box, store):
    for text in ("before", "pear", "after"):
        for session in ("one", "two"):
            add_hermes(store, session, said("user", f"{text} {session}"))
    for hit in box.items("sessions.grep", pattern="pear", context=2):
        around = [it["text"] for it in hit["before"] + hit["after"]]
        assert around == [f"before {hit['session_id']}", f"after {hit['session_id']}"]
        assert hit["line"] is None


@pytest.mark.parametrize(
    ("source", "result", "expected"),
    [
        ("cli", {"error": "BLOCKED: User denied this command."}, ["user"]),
        ("cron", {"error": "BLOCKED: User denied this command."}, ["unattended"]),
        ("cli", {"error": "BLOCKED (hardline): fork bomb."}, ["rule"]),
        ("cli", {"error": "BLOCKED by smart approval: x."}, ["classifier"]),
        ("slack", {"error": "BLOCKED: Command timed out without user response."}, ["unattended"]),
        ("cli", {"approval": "Command required approval and was approved by the user."}, ["user"]),
        ("cli", {"output": "BLOCKED: User denied this command.", "exit_code": 1}, []),
    ],
)
def test_decisions(box, store, source, result, expected):
    # Some providers give every call the same id.
    calls = [hermes_call("c", "terminal", {"command": it}) for it in ("ls", "git push -f")]
    results = [hermes_result("c", "terminal", it) for it in ({"output": ""}, result)]
    add_hermes(store, "s", calls[0], results[0], calls[1], results[1], source=source)
    rows = [it for it in box.items("sessions.perms", all=True) if it["session_id"] == "s"]
    assert [it["cause"] for it in rows] == expected
    assert all(it["input"] == {"command": "git push -f"} for it in rows)


def test_an_approval_gets_a_rule_until_its_danger_is_always_allowed(box, store):
    note = "Command required approval (recursive delete) and was approved by the user."
    call = hermes_call("c", "terminal", {"command": "rm -r build"})
    add_hermes(store, "s", call, hermes_result("c", "terminal", {"approval": note}))
    assert box.items("sessions.perms", approved=True)[0]["suggested_rule"] == "rm *"

    box.write(".hermes/config.yaml", "command_allowlist: [recursive delete]")

    [row] = box.items("sessions.perms", approved=True)
    assert row["why_no_rule"].startswith("already allowed by recursive delete in")


def test_a_typed_skill_is_a_use_and_only_the_words_after_it_are_the_users(box, store):
    skill = '[IMPORTANT: The user has invoked the "utc-test-runs" skill, indicating.]\n\nBody\n'
    words = "\nThe user has provided the following instruction alongside the skill invocation: "
    preamble = '[IMPORTANT: You are running as a scheduled cron job. Say "[SILENT]" or [x].]'
    add_hermes(
        store,
        "s",
        said("user", f"{skill}{words}{preamble}\n\nCheck it"),
        said("user", "[System: Continue now.]"),
        hermes_call("c", "skill_view", {"name": "utc-test-runs"}),
        hermes_result("c", "skill_view", {"success": False}),
    )
    assert [text for role, text in shown(box, "s") if role == "user"] == ["Check it"]
    assert box.items("skills", usage=True)[1]["uses"] == 1


def test_older_files_are_read_unless_the_database_has_the_session(box, store, find):
    def snapshot(text):
        messages = [said("user", text), hermes_call("c", "terminal", {"command": 'say "fig"'})]
        return json.dumps({"session_start": "2026-03-01T10:00:00+00:00", "messages": messages})

    lines = [
        {"role": "session_meta", "platform": "telegram", "timestamp": "2026-03-02T10:00:00"},
        said("user", "pear in a log", timestamp="2026-03-02T10:00:01"),
        hermes_call("c", "terminal", {"command": 'say "plum"'}),
    ]
    lines[2]["tool_calls"] = json.loads(lines[2]["tool_calls"])
    box.write(".hermes/sessions/log.jsonl", "".join(json.dumps(it) + "\r\n" for it in lines))
    box.write(".hermes/sessions/session_old.json", "\ufeff" + snapshot("pear in a snapshot"))
    for name in ("session_log", "session_20261225_163450_3c9475", "request_dump_1", "sessions"):
        box.write(f".hermes/sessions/{name}.json", snapshot("pear again"))

    assert find("pear", "text", "session_id", "lane", "line") == [
        ("pear in a log", "log", "interactive", 2),
        ("pear in a snapshot", "old", "unknown", None),
    ]
    assert [find(f'say "{it}"') for it in ("fig", "plum")] == [['say "fig"'], ['say "plum"']]
    box.write(".hermes/sessions/session_cut.json", snapshot("pear")[:-9])
    answer = box.ask("sessions.grep", pattern="pear")
    assert len(answer["items"]) == 2 and "session_cut.json" in answer["errors"][0]["message"]


def test_a_version_with_fewer_columns_is_read(store, find):
    store.executescript(
        "DROP INDEX idx_messages_session_active; DROP INDEX idx_messages_active_null;"
        "ALTER TABLE messages DROP active; ALTER TABLE messages DROP reasoning;"
        "ALTER TABLE sessions DROP cwd; ALTER TABLE sessions DROP model_config"
    )
    assert find("FAILED", "tool", "cwd") == [("terminal", None)]


@pytest.mark.parametrize("profile", [None, "work"])
def test_a_moved_home_and_its_active_profile_are_followed(box, find, profile):
    box.env["HERMES_HOME"] = "~/moved"
    box.write("moved/active_profile", f"{profile or 'default'}\r\n")
    load(
        box.home / "moved" / (f"profiles/{profile}" if profile else "") / "state.db", "hermes"
    ).close()
    assert len(find("FAILED")) == 1


def test_skills_have_hermess_provenance_and_its_own_count(box, store):
    usage = {
        "utc-test-runs": {"created_by": "agent", "state": "stale", "pinned": True},
        "release-notes": {"use_count": 7, "last_used_at": "2030-01-01T00:00:00+00:00"},
        "gone": {"created_by": "agent", "state": "archived"},
    }
    box.write(".hermes/skills/.usage.json", json.dumps(usage))
    box.write(".hermes/skills/.archive/gone/SKILL.md", "---\nname: gone\n---\n")
    box.write(".hermes/skills/utc-test-runs/references/old/SKILL.md", "---\nname: old\n---\n")

    def rows(**options):
        fields = ("name", "created_by", "state", "pinned", "aged_by", "uses")
        return [tuple(map(it.get, fields)) for it in box.items("skills", usage=True, **options)]

    assert rows() == [
        ("release-notes", None, None, False, None, 7),
        ("utc-test-runs", "agent", "stale", True, "hermes", 0),
    ]
    assert rows(state="archived") == [("gone", "agent", "archived", False, "hermes", 0)]


def test_a_skill_folder_that_hermes_would_not_load_is_listed_with_a_warning(box):
    box.env["HERMES_SKILL_DIR"] = "~/shelf"
    box.write("shelf/mine/SKILL.md", "---\nname: mine\n---\n")
    answer = box.ask("skills")
    assert [it["name"] for it in answer["items"]] == ["mine"]
    assert "external_dirs" in answer["warnings"][0]["message"]
    box.write(".hermes/config.yaml", "skills:\n  external_dirs: ['${HOME}/shelf']\n")
    assert box.ask("skills") == {**answer, "warnings": []}


def test_ageing_leaves_the_curators_skills_to_it(night, box, store):
    theirs = box.write(".hermes/skills/utc-test-runs/SKILL.md", STAMPED.format("utc-test-runs"))
    ours = box.write(".hermes/skills/ours/SKILL.md", STAMPED.format("ours"))
    later = time.time() + 200 * 86400
    for days in (3, 2, 1):
        add_hermes(store, f"w{days}", said("user", "Go on.", timestamp=later - days * 86400))
    with time_machine.travel(later):
        assert night.run().errors == ()
    assert (theirs.exists(), ours.exists()) == (True, False)


def test_a_learned_memory_is_one_entry_within_hermess_limit(night, box, store):
    box.env["DREAM_LOOKBACK_HOURS"] = "0"
    add_hermes(store, "s", said("user", f"No, {ANCHOR}."))
    path = box.home / ".hermes/memories/MEMORY.md"
    before, where = path.read_text(), {"kind": "memory", "runtime": "hermes", "session_id": "s"}
    box.write(".hermes/config.yaml", "memory: {memory_char_limit: 120}")
    refused = night.compose(memory_reply(), id="c-1", **where)
    assert "limit of 120" in refused["reason"] and path.read_text() == before

    box.write(".hermes/config.yaml", "")
    reply = memory_reply(body="Add a new one.\n§\nAlways.")
    assert night.compose(reply, id="c-2", title="Another", **where)["status"] == "composed"
    *old, new = path.read_text().split("\n§\n")
    assert old == before.split("\n§\n") and "Never edit an applied migration" in new
    night.curate("rollback", "append-only")
    assert path.read_text() == before


@pytest.mark.parametrize("is_asked_for", [False, True])
def test_cron_sessions_and_their_subagents_are_mined_only_if_asked_for(box, is_asked_for):
    with closing(load(box.home / HERMES_DB, "hermes")) as store:
        store.execute("DELETE FROM messages")
        for name, source in (("a", "cron"), ("b", "cron"), ("c", "slack"), ("d", "slack")):
            job = "report the queue depth" if source == "cron" else "deploy our billing service"
            failure = {"output": f"Error: cannot {job}", "exit_code": 1}
            work = [hermes_call("c", "terminal", {"command": f"./{source}.sh"})]
            work += [hermes_result("c", "terminal", failure), said("assistant", "It failed.")]
            add_hermes(store, name, said("user", job), *work, source=source)
            child = {"source": "subagent", "parent_session_id": name}
            add_hermes(store, f"{name}-child", said("user", job), *work, **child)
    learner = learner_of(box, **({"DREAM_MINE_CRON": "true"} if is_asked_for else {}))
    expected = set("abcd" if is_asked_for else "cd")

    mined = mine(learner, None)

    assert {row.session_id for row in mined.sessions} == expected
    assert {it.session_id for gap in mined.gaps for it in gap.moments} == expected
    assert {session for task in harvest(learner) for session in task.sessions} == expected
    flags = ["--cron"] if is_asked_for else []
    assert len(box.run("sessions", "self", "gaps", *flags).items) == len(expected) / 2


def test_what_its_own_search_of_sessions_brings_back_is_not_mined_again(box, store):
    failure = {"error": "Error: cannot reach the orchard"}
    for tool in ("session_search", "web_extract"):
        add_hermes(store, tool, hermes_call("c", tool, {}), hermes_result("c", tool, failure))
    titles = [gap["title"] for gap in box.items("sessions.gaps") if "orchard" in gap["title"]]
    assert [title.partition(":")[0] for title in titles] == ["web_extract"]


def test_a_skill_that_was_read_back_is_no_evidence_for_a_new_one(night, store):
    viewed = hermes_result("c", "skill_view", {"content": "Always prune in winter."})
    add_hermes(store, "s", hermes_call("c", "skill_view", {"name": "orchard"}), viewed)
    where = {"runtime": "hermes", "session_id": "s", "anchor": "Always prune in winter."}
    assert "anchor is not in" in night.compose({"action": "reject"}, **where)["reason"]


def test_apply_keeps_other_hooks_and_leaves_consent_to_the_user(box):
    config = box.write(".hermes/config.yaml", "hooks:\n  post_llm_call:\n    - command: echo hi\n")
    box.write(".config/agentctl/self.yaml", "runtime: hermes")

    def warnings():
        return [it["code"] for it in box.run("apply", "self").json()["warnings"]]

    assert "hook_not_trusted" in warnings()
    settings = yaml.safe_load(config.read_text())
    theirs, ours = settings["hooks"]["post_llm_call"]
    assert (list(settings), theirs) == (["hooks"], {"command": "echo hi"})
    assert list(config.parent.iterdir()) == [config]
    approval = {"event": "post_llm_call", "command": ours["command"]}
    box.write(".hermes/shell-hooks-allowlist.json", json.dumps({"approvals": [approval]}))
    assert "hook_not_trusted" not in warnings()


def test_a_session_is_listed_under_its_title(box, store):
    with store:
        store.execute("UPDATE sessions SET title = 'About ' || id")
    rows = box.items("sessions.list")
    assert rows and all(it["title"] == f"About {it['session_id']}" for it in rows)

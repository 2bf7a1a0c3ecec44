"""Reading Codex's rollouts, skills and memory."""

import json
import os
import random
import time
import tomllib

import pytest
import regex
import time_machine
import zstandard

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.times import now
from agentctl.learn import dream
from agentctl.runtimes import RUNTIMES
from agentctl.search import compressed, lines
from agentctl.search.own_traces import recalls
from agentctl.verbs.edits import edits_since
from tests.search.test_fast_path import SHAPES, some_literal, some_text
from tests.support.codex import (
    DAY,
    called,
    completed,
    item,
    message,
    ran,
    record,
    rollout,
    said,
    scripted,
    step,
    typed,
    write_rollout,
)
from tests.support.dreaming import ANCHOR
from tests.support.learning import ScriptedModel, add_candidate, learner_of, skill_reply
from tests.support.sandbox import FIXTURES

NEW, OLD, CODE_MODE = "01a2ae0e-0dcd", "01a2ae14-93f3", "01a2ae15-4a71"
REJECTED = 'exec_command failed: CreateProcess {{ message: "Rejected(\\"{}\\")" }}'.format


@pytest.fixture
def recorded(box):
    return box.with_home(FIXTURES / "codex")


def found(box, pattern, *fields, **options):
    hits = box.items("sessions.grep", pattern=pattern, **options)[::-1]
    return [tuple(hit[field] for field in fields) if fields[1:] else hit[fields[0]] for hit in hits]


def codes(problems):
    return [problem["code"] for problem in problems]


@pytest.mark.parametrize("session", [NEW, OLD])
def test_both_shapes_of_a_message_count_once(recorded, session):
    def sorts(pattern):
        return found(recorded, pattern, "role", "kind", session=session)

    assert sorts("fails on my laptop") == [("user", "message")]
    assert sorts("I could skip it") == [("assistant", "message")]
    assert sorts("Reproduce the problem") == [("assistant", "thinking")]
    assert sorts("FAILED test_month_end") == [("tool", "tool_result")]
    assert len(found(recorded, ".", "text", role=["user"], session=session)) == 2
    assert sorts("vendor text|Chunk ID|duration_seconds") == []


def test_injected_text_is_never_the_users_and_a_prompt_always_is(box):
    unknown = message("user", "pear notice", "new_feature.notice")
    write_rollout(box, unknown, message("user", "pear unmarked"), *typed("<skill> pear, typed"))
    assert found(box, "pear", "role", "text") == [
        ("system", "pear notice"),
        ("user", "<skill> pear, typed"),
    ]


def test_in_code_mode_each_command_is_found_once_with_its_own_result(recorded):
    fields = ("tool", "text", "is_error")
    assert found(recorded, "check.sh|FAILED|14 passed", *fields, session=CODE_MODE) == [
        ("exec_command", "./check.sh", False),
        ("exec_command", "FAILED test_month_end: expected 2026-03-31, got 2026-04-01\n", True),
        ("exec_command", "TZ=UTC ./check.sh", False),
        ("exec_command", "14 passed\n", False),
    ]
    assert found(recorded, "14 passed", "tool", session=CODE_MODE, tool="exec") == ["exec"]


def test_what_only_a_script_holds_is_found_too(box):
    never_ran = scripted("if (0) pear", ["pear computed"])
    built = scripted('run("pe" + "ar")', ["pear out"], step("pear", "pear out"))
    write_rollout(box, *never_ran, *built, *scripted("pear()", ["pear again"]))
    assert sorted(found(box, "pear", "text")) == sorted(
        ["if (0) pear", "pear computed", "pear", "pear out", "pear()", "pear again"]
    )
    assert box.items("sessions.grep", pattern="pear", count=True)[0]["count"] == 6


def test_without_its_commands_a_script_has_their_failure(box):
    printed = json.dumps({"wall_time_seconds": 1, "exit_code": 2, "output": 'no "pear"\n'})
    records = scripted("run()", [printed])
    write_rollout(box, *({k: v for k, v in it.items() if k != "ordinal"} for it in records))
    assert found(box, '^no "pear"$', "tool", "is_error") == [("exec", True)]


def test_a_skill_that_a_script_reads_is_used_once_and_a_failed_read_is_no_use(box):
    path = box.write(".codex/skills/tidy/SKILL.md", "---\ndescription: Tidy up: logs\n---\n")
    read = f"cat {path}"
    script = scripted(f'tools.exec_command({{cmd: "{read}"}})', ["Tidy"], step(read, "Tidy"))
    listing = message("developer", f"- tidy: (file: {path})")
    write_rollout(box, listing, *script, *ran(read, "denied", 1), *ran(f"rg x {path}", ""))
    answer = box.ask("skills", usage=True)
    assert [(it["name"], it["description"], it["uses"]) for it in answer["items"]] == [
        ("tidy", "Tidy up: logs", 1)
    ]
    assert answer["warnings"] == []


def test_every_file_of_a_patch_that_worked_is_traced(box):
    def patch(*names):
        return "*** Begin Patch\n" + "".join(f"*** Add File: {it}\n+x\n" for it in names)

    changes = {"/srv/c": {"type": "update", "unified_diff": "+x", "move_path": "/srv/d"}}
    write_rollout(
        box,
        *called("apply_patch", patch("a", "b"), "Exit code: 0\nWall time: 0 seconds\nOutput:\n"),
        *called("apply_patch", patch("no"), "apply_patch verification failed: no such file"),
        *ran(f"cat <<E\n{patch('quoted')}E", ""),
        completed("FileChange", id="exec-1", status="completed", changes=changes),
    )
    home = Home(agent="self", path=box.home, workspace=box.workspace, env={})
    edited = edits_since(home, "", Problems("self"))
    assert sorted(edited) == ["/srv/app/a", "/srv/app/b", "/srv/c", "/srv/d"]


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (REJECTED("rejected by user"), "user"),
        ("exec command rejected by user", "user"),
        (REJECTED("approval request failed"), "unattended"),
        (REJECTED("approval required by policy, but AskForApproval is set to Never"), "unattended"),
        ("approval policy is Never; reject command — you cannot ask for escalated", "unattended"),
        (REJECTED("`git push` rejected: policy forbids commands starting with `git`"), "rule"),
        ("patch rejected: writing outside; rejected by user approval settings", "sandbox"),
        ("Command blocked by PreToolUse hook: not on Fridays", "hook"),
        ("This action was rejected due to unacceptable risk.", "classifier"),
        ("aborted by user after 1.1s", None),
        ("Wall time: 0 seconds\nProcess exited with code 1\nOutput:\nPermission denied", None),
        (f"Process exited with code 0\nOutput:\n{REJECTED('rejected by user')}", None),
    ],
)
def test_a_refusal_has_its_cause_and_a_look_alike_is_none(box, output, cause):
    write_rollout(box, *called("exec_command", {"cmd": "git push origin"}, output))
    rows = [(row["subject"], row["cause"]) for row in box.items("sessions.perms")]
    assert rows == ([("git push", cause)] if cause else [])


def test_a_damaged_or_odd_rollout_loses_nothing_whole(box):
    a, b, c = (json.dumps(typed(f"pear {name}")[1]).encode() for name in "abc")
    odd = [
        record("world_state", state="pear"),
        {"type": "new", "payload": ["pear"]},
        item("function_call", name="x", call_id="c", arguments='{"cmd": "pear d'),
        item("function_call_output", call_id="lost", output=[{"text": "pear e"}, {"image": "x"}]),
        record("compacted", message="pear f", replacement_history=[{"text": "pear a"}]),
        *ran("ls", "x" * 3_000_000 + " pear g"),
    ]
    half = json.dumps(typed("pear h\ud83c\u2028")[1]).encode()
    content = b"\xef\xbb\xbf" + rollout(*odd) + a + b + b'\r\n\n{"type":"ev' + c + b"\n" + half
    box.write(f"{DAY}/rollout-s1.jsonl", content + b"\n" + a[:-9])
    box.write(f"{DAY}/rollout-empty.jsonl", "")

    answer = box.ask("sessions.grep", pattern=r"pear \w")

    letters = [hit["text"][hit["match_end"] - 1] for hit in answer["items"]]
    assert sorted(letters) == list("abcdefgh")
    assert (answer["errors"], codes(answer["warnings"])) == ([], ["damaged_line"] * 2)
    assert {hit["session_id"] for hit in answer["items"]} == {"s1"}


def test_an_archived_compressed_rollout_is_searched_and_shown(recorded):
    [hit] = recorded.items("sessions.grep", pattern="March reconciliation")
    shown = recorded.items("sessions.show", session=hit["session_id"])
    assert ("archived_sessions" in hit["path"], hit["path"][-4:], hit["line"]) == (True, ".zst", 9)
    assert (shown[-1]["is_error"], "rejected" in shown[-1]["text"]) == (True, True)


def test_frames_follow_each_other_and_a_plain_twin_is_read_instead(box):
    frames = [rollout(*typed("pear a")), rollout(*said("pear b"))]
    box.write(f"{DAY}/rollout-1.jsonl.zst", b"".join(map(zstandard.compress, frames)))
    write_rollout(box, *typed("pear c"), session="2")
    box.write(f"{DAY}/rollout-2.jsonl.zst", b"half written")
    assert found(box, "pear", "text") == ["pear a", "pear b", "pear c"]


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda data: data[:-9], "unreadable"),
        (lambda data: data + b"not zstd", "unreadable"),
        (lambda data: data + zstandard.compress(b"\n" * (8 << 20)), "too_large"),
    ],
)
def test_a_compressed_file_that_cannot_all_be_read_says_so(box, monkeypatch, spoil, code):
    monkeypatch.setattr(compressed, "MAX_INFLATED", 1 << 20)
    content = rollout(*typed("pear"), *ran("ls", os.urandom(200_000).hex()))
    box.write(f"{DAY}/rollout-1.jsonl.zst", spoil(zstandard.compress(content)))
    answer = box.ask("sessions.grep", pattern="pear")
    assert (len(answer["items"]), codes(answer["errors"])) == (1, [code])


@pytest.mark.parametrize("seed", range(3))
def test_the_fast_path_agrees_with_a_plain_search(box, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(lines, "WINDOW", rng.choice([256, 4096]))
    monkeypatch.setattr(lines, "_spare_buffers", [])
    # By file and line.
    texts = {}
    for number in range(4):
        path, records = box.home / DAY / f"rollout-{number}.jsonl{'.zst' * (number % 2)}", []
        for _ in range(20):
            one, two = some_text(rng), some_text(rng)
            printed = json.dumps({"wall_time_seconds": 1, "output": two}, ensure_ascii=seed == 0)
            more, by_place = rng.choice(
                [
                    (typed(one), {1: one}),
                    (said(one), {1: one}),
                    (ran(one, two), {0: one, 1: two}),
                    (scripted(one, [printed]), {0: one, 1: two}),
                    ([item("reasoning", summary=[{"text": one}], encrypted_content=two)], {0: one}),
                    ([message("developer", one)], {}),
                ]
            )
            texts |= {(str(path), len(records) + 2 + at): it for at, it in by_place.items()}
            records += more
        content = rollout(*records, session=str(number))
        box.write(path, zstandard.compress(content) if number % 2 else content)
    with_hits = 0
    for shape in SHAPES * 2:
        pattern = shape.format(**{name: regex.escape(some_literal(rng)) for name in "abc"})
        if pattern.startswith("(?x)"):
            continue
        ignore_case = rng.random() < 0.4
        plain = regex.compile(pattern, regex.MULTILINE | regex.IGNORECASE * ignore_case)
        line_end = "\r\n" if "\r" in pattern else "\n"
        expected = [at for at, it in texts.items() if plain.search(it.replace("\r\n", line_end))]
        options = {"ignore_case": ignore_case, "limit": 0, "redact": False}
        assert sorted(found(box, pattern, "path", "line", **options)) == sorted(expected), pattern
        with_hits += bool(expected)
    assert with_hits > len(SHAPES) / 2


def test_memory_is_what_codex_loads_and_codex_home_moves_it(box):
    box.env["CODEX_HOME"] = str(box.home / "moved")
    box.write("moved/config.toml", 'project_doc_fallback_filenames = ["TEAM.md"]\r\n')
    box.write("moved/AGENTS.override.md", " \n")
    for path in ("moved/AGENTS.md", "moved/memories/MEMORY.md", ".codex/AGENTS.md"):
        box.write(path, path)
    box.write(box.workspace / "TEAM.md", "team")
    box.write(box.root / "AGENTS.md", "above a workspace that is no repository")
    assert sorted((row["body"], row["type"]) for row in box.items("mem")) == [
        ("moved/AGENTS.md", "instructions"),
        ("moved/memories/MEMORY.md", "index"),
        ("team", "instructions"),
    ]


@pytest.mark.parametrize(
    ("code", "subject"),
    [
        ("await tools.exec_command({cmd: 'cd x\\ngit push'})", "git push"),
        ('run({"cmd": "ls"}); run({cmd: `git push ${remote}`})', "git push"),
        ('run({cmd: "ls"}); run({cmd: "pwd"})', None),
    ],
)
def test_a_refusal_in_a_script_names_its_command_where_that_can_be_told(box, code, subject):
    refusal = REJECTED("`sh` rejected: policy forbids commands starting with `git push`")
    write_rollout(box, *scripted(code, [f"Script error:\n{refusal}"], ending="failed"))
    assert [(it["tool"], it["subject"]) for it in box.items("sessions.perms")] == [
        ("exec", subject)
    ]


@pytest.mark.parametrize(
    ("config", "env", "is_logged_in"),
    [
        ("", {}, False),
        ("", {"CODEX_API_KEY": "k"}, True),
        ('model_provider = "p"\n[model_providers.p]\nenv_key = "P_KEY"', {}, False),
        ('model_provider = "p"\n[model_providers.p]\nenv_key = "P_KEY"', {"P_KEY": "k"}, True),
        ('model_provider = "ollama"', {}, True),
    ],
)
def test_a_login_is_that_of_the_chosen_provider(box, config, env, is_logged_in):
    box.write(".codex/config.toml", config)
    home = Home(agent="self", path=box.home, workspace=box.workspace, env=env)
    assert RUNTIMES["codex"].setup.has_login(home) == is_logged_in


@pytest.mark.parametrize(
    "config",
    [
        '\ufeff# Mine\r\nnotify = [\r\n  "say",  # aloud\r\n  "café",\r\n]\r\n[tui]\r\nx = 1',
        "notify = ['/bin/sh', '-c', 'say', 'café']\n",
        '[projects."/srv"]\ntrust_level = "trusted"\n',
    ],
)
def test_apply_goes_before_a_notify_program_and_leaves_no_trace(box, config):
    path = box.write(".codex/config.toml", config)
    box.write(".config/agentctl/self.yaml", "runtime: codex\n")
    theirs = tomllib.loads(config.lstrip("\ufeff")).get("notify", [])

    box.run("apply", "self")
    words = tomllib.loads(path.read_text("utf-8-sig"))["notify"]
    box.run("apply", "self", "--remove")

    assert ("hook.py" in words[2], words[4:]) == (True, theirs)
    assert path.read_bytes() == config.encode()


def test_a_notify_that_is_no_list_is_refused_untouched(box):
    path = box.write(".codex/config.toml", 'notify = "say done"\n')
    box.write(".config/agentctl/self.yaml", "runtime: codex\n")
    [error] = box.run("apply", "self").json()["errors"]
    assert (error["code"], "`notify`" in error["message"]) == ("bad_settings", True)
    assert path.read_text() == 'notify = "say done"\n'


def test_a_command_that_fails_in_a_script_and_its_fix_are_mined(box):
    error = "ModuleNotFoundError: No module named 'yaml'"
    work = [("python x.py", error, "failed"), ("uv run python x.py", "ok", "completed")]
    calls = [it for each in work for it in scripted("run()", [each[1]], step(*each))]
    write_rollout(box, *typed("Run the export"), *calls)
    [gap] = box.items("sessions.gaps")
    assert (gap["kind"], gap["fix"]) == ("failure", "ran `uv run python x.py`")


def test_a_task_from_code_mode_checks_for_the_command_and_not_the_script(box):
    for session in "ab":
        work = scripted("const r = await run()", ["ok"], step("make release", "ok"))
        write_rollout(box, *typed("Cut a billing release"), *work, *said("Cut."), session=session)
    [task] = box.run("dream", "tasks", "self").items
    assert task["judge"]["checks"] == [{"op": "contains", "arg": "make release"}]


def test_a_search_of_history_through_mcp_is_known_for_one(box):
    answer = {"content": [{"type": "text", "text": "pear"}]}
    fields = {"server": "agentctl", "tool": "mem", "status": "completed", "result": answer}
    nested = completed("McpToolCall", id="exec-1", arguments={}, **fields)
    direct = called("mem", {}, "Wall time: 0.1 seconds\nOutput:\npear")
    direct[0]["payload"]["namespace"] = "mcp__agentctl"
    records = [*scripted("text(await tools.mcp__agentctl__mem({}))", ["pear"], nested), *direct]
    write_rollout(box, *records)
    sessions = RUNTIMES["codex"].sessions
    events = [event for it in records for event in sessions.events(json.dumps(it).encode())]

    assert [recalls(it, sessions) for it in events if it.kind == "tool_call"] == [True] * 3
    assert found(box, "pear", "tool") == ["mcp__agentctl__mem"] * 2


def test_a_learned_skill_ages_unless_a_prompt_names_it(box):
    model = ScriptedModel(box)
    write_rollout(box, *typed(f"No, {ANCHOR}. Add a new one."))
    for name in ("named", "unused"):
        add_candidate(box, f"c-{name}", runtime="codex", session_id="s1")
        model.script("compose", skill_reply(name))
        assert dream.run(learner_of(box)).errors == ()
    later = time.time() + 100 * 86400
    for days in (2, 1):
        with time_machine.travel(later - days * 86400):
            work = message("user", "Go on.") | {"timestamp": now()}
            os.utime(write_rollout(box, work, session=f"w{days}"), (time.time(),) * 2)
    with time_machine.travel(later):
        text = f"<skill>\n<name>named</name>\n<path>{box.home}/.codex/skills/named/SKILL.md</path>"
        use = message("user", text) | {"timestamp": now()}
        os.utime(write_rollout(box, use, session="s2"), (time.time(),) * 2)
        dream.run(learner_of(box))
    assert [it["name"] for it in box.items("skills", state="active")] == ["named"]
    assert not (box.home / ".codex/skills/unused").exists()


@pytest.mark.parametrize(("kind", "parent"), [("other", "s0"), ("session_meta", 7)])
def test_a_spoiled_opening_is_not_taken_for_a_fork(box, kind, parent):
    lines = [record(kind, forked_from_id=parent), *typed("pear")]
    box.write(f"{DAY}/rollout-s1.jsonl", "".join(f"{json.dumps(it)}\n" for it in lines))

    assert [hit["text"] for hit in box.items("sessions.grep", pattern="pear")] == ["pear"]

"""The same questions for every runtime. A new one adds its row to `rows.py`."""

import json
import re
import tomllib

import pytest

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes import RUNTIMES
from agentctl.search.own_traces import READS_HISTORY
from agentctl.verbs.edits import edits_since
from tests.runtimes.rows import ROWS
from tests.support.sandbox import REPO

WRITABLE = [name for name, runtime in RUNTIMES.items() if not runtime.is_read_only]


@pytest.fixture(params=RUNTIMES)
def name(request):
    return request.param


@pytest.fixture
def row(name, box):
    ROWS[name].fill(box)
    return ROWS[name]


@pytest.fixture
def ask(name, row, box):
    return lambda verb, **options: [
        item for item in box.items(verb, **options) if item["runtime"] == name
    ]


@pytest.fixture
def find(ask):
    return lambda text, **options: ask("sessions.grep", pattern=text, fixed_strings=True, **options)


def files(box):
    """Less locks, and what SQLite makes beside a database that it reads."""
    return {
        path: path.read_bytes()
        for path in box.home.rglob("*")
        if path.is_file()
        and "lock" not in path.parent.name + path.name
        and not path.name.endswith(("-shm", "-wal"))
    }


def declare(box, **fields):
    fields |= ROWS[fields["runtime"]].entry
    if "workspace" in fields:
        box.write(f"{fields['workspace'].removeprefix('~/')}/agent/instructions.md", "Help.")
    box.write(".config/agentctl/self.yaml", json.dumps(fields))


def test_every_runtime_has_a_row_and_is_under_the_import_contract():
    contracts = tomllib.loads((REPO / "pyproject.toml").read_text())["tool"]["importlinter"]
    [protected] = [
        it["protected_modules"] for it in contracts["contracts"] if "runtimes" in it["name"]
    ]
    assert set(ROWS) == set(RUNTIMES)
    assert set(protected) == {f"agentctl.runtimes.{name}" for name in RUNTIMES}


def test_the_docs_table_has_each_runtime_with_its_support(name):
    page = (REPO / "docs/runtimes.md").read_text()
    [support] = re.findall(rf"(?m)^\| `{name}` \| [^|]+ \| ([^|]+) \|", page)
    assert support.startswith("read-only") == RUNTIMES[name].is_read_only


def test_reading_its_transcripts_is_known_for_a_look_at_history(name, row, box):
    home = Home(agent="self", path=box.home, workspace=box.workspace, env=box.env)
    paths = {it.path for it in RUNTIMES[name].sessions.transcripts(home, Problems("self"))}
    assert paths and all(re.search(RUNTIMES[name].history_pattern, path) for path in paths)
    assert all(READS_HISTORY.search(f"grep pear {path}") for path in paths)


def test_a_runtime_that_is_not_in_the_home_loads_none_of_its_parts(sample):
    done = sample.run("sessions", "self", "grep", "currency", env={"PYTHONVERBOSE": "1"})
    assert "import 'agentctl.runtimes.claude.sessions'" in done.stderr
    for name in RUNTIMES.keys() - {"claude", "pi"}:
        assert f"import 'agentctl.runtimes.{name}." not in done.stderr


def test_each_thing_said_or_done_is_found_once_under_its_role(row, find):
    def found(text, **options):
        return [(hit["role"], hit["kind"], hit["tool"]) for hit in find(text, **options)]

    assert found(row.typed) == [("user", "message", None)]
    assert found(row.said) == [("assistant", "message", None)]
    assert found(row.call[1], role="assistant") == [("assistant", "tool_call", row.call[0])]
    assert found(row.bookkeeping) == []
    if row.injected:
        assert {role for role, _, _ in found(row.injected)} == {"system"}
    if row.failure:
        [failed] = find(row.failure[1], role="tool")
        assert (failed["tool"], failed["is_error"]) == (row.failure[0], True)


def test_its_calls_and_results_are_found_by_their_kind_of_tool(row, find):
    for tool, text in filter(None, (row.call, row.failure)):
        kinds = [kind for kind in ("shell", "read", "edit", "web") if find(text, tool=kind)]
        assert any(tool in [hit["tool"] for hit in find(text, tool=kind)] for kind in kinds)
    assert find(row.call[1], tool="web") == []


def test_the_fast_path_finds_what_a_full_decode_finds(row, ask, find):
    everything = ask("sessions.grep", pattern="(?s).", limit=0)
    assert len({(hit["session_id"], hit["event_id"]) for hit in everything}) == len(everything) > 3
    for hit in everything:
        if (words := hit["text"][:20]).strip() and "[" not in words:
            assert hit["event_id"] in [it["event_id"] for it in find(words, limit=0)]


def test_a_hit_leads_to_its_session(row, ask, find):
    [hit] = find(row.typed)
    sessions = {session["session_id"]: session for session in ask("sessions.list")}
    shown = ask("sessions.show", session=hit["session_id"])

    assert len(sessions) == row.sessions
    assert hit["cwd"].startswith("/")
    assert sessions[hit["session_id"]]["lane"] == hit["lane"]
    assert [it["event_id"] for it in shown if row.typed in it["text"]] == [hit["event_id"]]
    assert find(row.typed, session=hit["session_id"], since=hit["timestamp"]) == [hit]


def test_recall_finds_what_grep_finds_and_reads_nothing_twice(name, row, ask, find, box):
    declare(box, runtime=name)
    first, second = (box.run("index", "update", "self").json() for _ in range(2))

    assert (first["errors"], first["warnings"], second["added"]) == ([], [], 0)
    for text in (row.typed, row.said):
        [live] = find(text)
        best = ask("recall", query=text, full=True, limit=0)[0]
        assert text in best["text"]
        for field in ("session_id", "event_id", "timestamp", "role", "lane", "cwd", "line"):
            assert best[field] == live[field]


def test_refusals_are_listed_or_said_not_to_be_recorded(name, row, ask, box):
    refusals = [(it["tool"], it["cause"]) for it in ask("sessions.perms")]
    warnings = box.ask("sessions.perms")["warnings"]
    is_warned = any(it["code"] == "not_recorded" and name in it["message"] for it in warnings)
    assert (row.refusal in refusals, is_warned) == (bool(row.refusal), not row.refusal)


def test_skills_and_memory_are_listed(row, ask):
    assert row.skill in [(it["name"], it["uses"]) for it in ask("skills", usage=True)]
    names = [it["name"] for it in ask("mem")]
    assert row.memory in names if row.memory else names == []


def test_an_edit_is_traced_to_its_session(name, row, ask, box):
    home = Home(agent="self", path=box.home, workspace=box.workspace, env={}, runtime=name)
    edits = edits_since(home, "", Problems("self"))
    sessions = {session["session_id"] for session in ask("sessions.list")}
    traced = {session for _, session in edits.get(row.edited, [])}
    assert traced <= sessions
    assert traced if row.edited else not edits


def test_reading_writes_nothing_and_warns_of_no_damage(row, box):
    before = files(box)
    answers = [box.ask(verb) for verb in ("sessions.list", "mem", "skills")]
    answers.append(box.ask("sessions.grep", pattern=".", limit=0))
    assert [answer["errors"] + answer["warnings"] for answer in answers] == [[]] * 4
    assert files(box) == before


@pytest.mark.parametrize("name", WRITABLE)
@pytest.mark.parametrize("has_settings", [True, False])
def test_apply_is_idempotent_and_wholly_removable(name, has_settings, box):
    for path, text in ROWS[name].settings.items() if has_settings else ():
        box.write(path, text)
    declare(box, runtime=name, model="vendor/big-1", skill_model="vendor/small-1")
    before = files(box)
    first, second = (box.run("apply", "self").json() for _ in range(2))

    assert (first["errors"], second["changes"]) == ([], [])
    assert all(text in str(first["changes"]) for text in ("hook.py", f"{name.upper()}_SKILL_MODEL"))
    assert box.run("apply", "self", "--remove").returncode == 0
    assert files(box) == before


@pytest.mark.parametrize("name", WRITABLE)
def test_settings_that_cannot_be_parsed_are_left_alone(name, box):
    path = box.write(next(iter(ROWS[name].settings)), '{"model": [')
    declare(box, runtime=name, skill_model="small-1")
    before = files(box)
    [error] = box.run("apply", "self").json()["errors"]
    assert (error["code"], str(path) in error["message"]) == ("bad_settings", True)
    assert files(box) == before

import json

import pytest

from tests.support.transcripts import ago, call, result, write_claude
from tests.support.work import shell, write_sessions

OUTAGE = [
    ("git fetch", "fatal: unable to access 'https://a.test/': Could not resolve host: a.test"),
    ("npm ci", "npm error code ENOTFOUND\nnpm error network request failed"),
    ("curl https://b.test/x", "curl: (6) Could not resolve host: b.test"),
    ("pip install x", "WARNING: Retrying: Name or service not known\nERROR: No such version"),
]


def rows(box, *records):
    write_claude(box, *records)
    return [(row["title"], row["fix"]) for row in box.items("sessions.gaps")]


@pytest.mark.parametrize(
    ("command", "output", "program"),
    [
        ("source .venv/bin/activate && ruff check .", "Found 1 error.", "ruff"),
        (". $(poetry env info -p)/bin/activate; mypy", "error: no", "mypy"),
        ("cd a && export X=1 && Y=2 sudo -u ci env Z=3 timeout -k 5 9m make", "error: no", "make"),
        ("uv run --with x python -m pytest -q 2>&1 | tail -5", "1 failed", "pytest"),
        ("npx -y tsc | grep -v x | sort", "error: no", "tsc"),
        ("bash -lc 'cd a && .venv/bin/pytest'", "1 failed", "pytest"),
        ("# build\ncargo build # all\necho done", "error: no", "cargo build"),
        ("python3 - <<'EOF'\nimport os\nfly()\nEOF", "NameError: fly", "python3"),
        ("git -C a push", "fatal: no", "git push"),
        ("mkdir -p a && cp b a && make", "cp: b: No such file or directory", "cp"),
        ("ruff check . && pytest", "Found 2 errors.", "ruff"),
        ("ruff check . && pytest", "All checks passed!\nFAILED a.py::b", "pytest"),
        ("npm run build && npm test", "> app@1 build\nError: no", "npm run build"),
        ("cat a.json | jq .b | head", "jq: error: no", "jq"),
        ("terraform plan && make", "bash: line 1: terraform: command not found", "terraform plan"),
        ("source env.sh && make", "bash: env.sh: No such file or directory", "env.sh"),
        ("cd gone && make", "bash: cd: gone: No such file or directory", None),
    ],
)
def test_a_failure_is_named_for_its_program(box, command, output, program):
    found = rows(box, *shell(command, f"Exit code 1\n{output}", is_error=True))
    assert [title.partition(": ")[0] for title, _ in found] == ([program] if program else [])


def test_the_fix_is_the_same_programs_true_success_however_it_is_run(box):
    [(_, fix)] = rows(
        box,
        *shell("source env && pytest", "ImportError: x", is_error=True),
        *shell("source env && ruff check", "ok"),
        *shell("pytest | tail", "2 failed"),
        *shell("uv sync", "ok"),
        *shell("uv run pytest | tail", "2 passed"),
    )
    assert fix == "ran `uv sync`, then ran `uv run pytest | tail`"


@pytest.mark.parametrize(
    ("arguments", "source", "beside", "is_slow"),
    [
        ({}, "config", "Read", True),
        ({}, "user_temporary", "Read", False),
        ({}, "config", "AskUserQuestion", False),
        ({}, "config", "ExitPlanMode", False),
        ({"timeout": 400_000}, None, "Read", True),
        ({"timeout": 30_000}, None, "Read", False),
    ],
)
def test_a_wait_for_a_person_is_not_slow(box, arguments, source, beside, is_slow):
    start, end = ago(minutes=10), ago(minutes=5)
    decided = {"permissionDecision": {"decision": "accept", "source": source}} if source else {}
    found = rows(
        box,
        call("a", beside, {}, timestamp=start),
        call("b", "Bash", {"command": "cd a && make", **arguments}, timestamp=start),
        result("a", "ok", timestamp=end),
        result("b", "ok", timestamp=end, **decided),
    )
    assert found == [("make takes minutes", None)] * is_slow


@pytest.mark.parametrize(("seconds", "slow"), [(0.4, 0), (200, 1)])
def test_codex_says_how_long_a_command_ran(box, seconds, slow):
    made = {"type": "function_call", "name": "shell_command", "arguments": '{"command": "make"}'}
    output = f"Exit code: 0\nWall time: {seconds} seconds\nOutput:\nok"
    lines = [
        {"timestamp": ago(minutes=age), "type": "response_item", "payload": {**it, "call_id": "a"}}
        for age, it in ((10, made), (5, {"type": "function_call_output", "output": output}))
    ]
    path = box.home / ".codex/sessions/2026/12/01/rollout-2026-12-01T00-00-00-c1.jsonl"
    box.write(path, "".join(json.dumps(line) + "\n" for line in lines))
    assert len(box.items("sessions.gaps", kind="slow")) == slow


@pytest.mark.parametrize(("minutes_ago", "slow"), [(5, 0), (9, 1)])
def test_copilots_time_runs_from_the_approval(box, minutes_ago, slow):
    events = [
        (10, "tool.execution_start", {"toolName": "bash", "arguments": {"command": "make"}}),
        (minutes_ago, "permission.completed", {"result": {"kind": "approved"}}),
        (4, "tool.execution_complete", {"success": True}),
    ]
    lines = [
        {"timestamp": ago(minutes=age), "type": kind, "data": {**data, "toolCallId": "a"}}
        for age, kind, data in events
    ]
    path = box.home / ".copilot/session-state/c1/events.jsonl"
    box.write(path, "".join(json.dumps(line) + "\n" for line in lines))
    assert len(box.items("sessions.gaps", kind="slow")) == slow


def test_one_outage_is_one_row_with_no_fix(box):
    def met(number):
        command, output = OUTAGE[number]
        return [*shell(command, output, True), *shell("make", "ok"), *shell(command, "ok")]

    write_sessions(box, len(OUTAGE), met)

    [row] = box.items("sessions.gaps")
    assert (row["sessions"], row["fix"]) == (4, None)
    assert row["title"].startswith("network outage (")


def test_starting_a_service_is_a_fix_and_a_tests_503_is_no_outage(box):
    found = rows(
        box,
        *shell("psql", "error: Connection refused", True),
        *shell("docker compose up -d", "ok"),
        *shell("psql", "ok"),
        *shell("pytest", "AssertionError: status 503", True),
        *shell("make stub", "ok"),
        *shell("pytest", "ok"),
    )
    assert {fix for _, fix in found} == {"ran `docker compose up -d`", "ran `make stub`"}


def test_a_judging_model_that_is_down_is_one_row(box):
    said = "some-model is temporarily unavailable, so auto mode cannot determine its safety"
    records = []
    for id, command in enumerate(["make", "npm test", "git push"]):
        records.append(call(str(id), "Bash", {"command": command}))
        records.append(result(str(id), said, True, toolDenialKind="automode-unavailable"))

    [(title, _)] = rows(box, *records)
    assert title.startswith("service outage (")

import subprocess
import sys

import pytest

from agentctl.admin import agents
from agentctl.runtimes import RUNTIMES
from agentctl.store.ledger.entries import RUNTIME_NAMES
from agentctl.store.ledger.roster import Roster
from tests.support.sandbox import COMMAND

CLEAN = "schema: 1\nruntime: claude\nadmin: true\ndream_schedule: 'off'\nlabels:\n  tier: '1'\n"


def entry_path(box, name="ada"):
    return box.root / f"etc/agents/{name}.yaml"


def models(box, name):
    return {use["where"]: use["model"] for use in box.run("agents", "get", name).json()["models"]}


def test_an_agent_is_added_changed_listed_and_removed(box):
    added = box.run("agents", "add", "ada", "--runtime", "Claude", "-l", "team=a", umask=0o077)
    assert added.returncode == 0
    assert entry_path(box).stat().st_mode & 0o777 == 0o644
    assert entry_path(box).parent.stat().st_mode & 0o777 == 0o755
    assert box.run("agents", "set", "ada", "skill-model", "4.10").json()["changed"]
    assert not box.run("agents", "set", "ada", "skill_model", "4.10").json()["changed"]
    assert box.run("agents", "get", "ada", "skill_model", "-o", "table").stdout == "4.10\n"
    [item] = box.run("agents", "list", "-l", "team=a").items
    assert (item["agent"], item["user"], item["runtime"]) == ("ada", "ada", "claude")
    box.run("agents", "unset", "ada", "labels.team")
    assert box.run("agents", "list", "-l", "team=a").items == []
    assert box.run("agents", "remove", "ada").returncode == 0
    assert box.run("agents", "get", "ada").returncode == 2


def test_get_says_which_model_runs_where(box):
    box.run("agents", "add", "ada", "--runtime", "claude")
    assert models(box, "ada") == {"session": None, "review": "claude-haiku-4-5", "dream": None}

    box.run("agents", "add", "scout", "--runtime", "pi")
    jobs = '[{name: a, schedule: "@daily", prompt: x}, {name: b, schedule: "@daily", prompt: y}]'
    for key, value in [("model", "big"), ("crons", jobs), ("crons.b.model", "own")]:
        assert box.run("agents", "set", "scout", key, value).returncode == 0
    everywhere = dict.fromkeys(["session", "review", "dream", "job a"], "big")
    assert models(box, "scout") == {**everywhere, "job b": "own"}
    box.run("agents", "set", "scout", "cron_model", "night")
    assert models(box, "scout") == {
        **everywhere,
        "dream": "night",
        "job a": "night",
        "job b": "own",
    }


def test_concurrent_sets_lose_nothing(box):
    box.run("agents", "add", "ada", "--runtime", "pi")
    commands = [[COMMAND, "agents", "set", "ada", f"labels.k{n}", "v"] for n in range(12)]
    running = [subprocess.Popen(each, env=box.env, stdout=subprocess.DEVNULL) for each in commands]
    assert [each.wait() for each in running] == [0] * 12
    assert len(box.run("agents", "get", "ada", "labels").json()["value"]) == 12


def test_a_set_keeps_the_operators_comments(box):
    typed = "# Billing's.\nRuntime: claude  # for now\nmodel: a\n\n# Ask first.\nadopt: review\n"
    box.write(entry_path(box), typed)
    box.run("agents", "set", "ada", "model", "b")
    assert entry_path(box).read_text() == typed.replace("model: a", "model: b") + "schema: 1\n"


COMMENTED = """\
schema: 1
Runtime: Claude  # for now
labels:
  # Who pays.
  team: a  # since May
  Tier: 4.10  # lowest
crons:
  # Before the stand-up.
  - name: triage
    Schedule: "@daily"  # UTC
    prompt: Triage.  # keep it short
  - {name: b, schedule: "@daily", prompt: off}  # spare
# The end.
"""


@pytest.mark.parametrize(
    ("words", "old", "new"),
    [
        ("set labels.tier z", "# lowest\n", "# lowest\n  tier: z\n"),
        ("set labels.Tier z", "4.10", "z"),
        ("unset labels.Tier", "  Tier: 4.10  # lowest\n", ""),
        ("set runtime pi", "Claude", "pi"),
        ("set admin no", "# The end", "admin: false\n# The end"),
        ("set crons.triage.prompt Go", "Triage.", "Go"),
        ("set crons.triage.timeout 5", "short\n", "short\n    timeout: 5\n"),
        ("set crons.b.model m", '"@daily", prompt: off}', "'@daily', prompt: 'off', model: m}"),
        ("unset crons.b", '  - {name: b, schedule: "@daily", prompt: off}  # spare\n', ""),
    ],
)
def test_a_change_inside_a_key_keeps_the_comments_and_spelling_of_the_rest(box, words, old, new):
    box.write(entry_path(box), COMMENTED)
    command, key, *value = words.split()
    agents.change("ada", key, value[0] if command == "set" else None)
    assert entry_path(box).read_text() == COMMENTED.replace(old, new)


def test_a_change_through_an_anchor_reaches_no_other_key(box):
    box.write(entry_path(box), "runtime: pi\nmodel: &m a\ncron_model: *m\n")
    agents.change("ada", "model", "b")
    entry = agents.entry_of("ada")
    assert (entry.model, entry.cron_model) == ("b", "a")


def test_the_ledger_knows_every_runtime():
    assert tuple(RUNTIMES) == RUNTIME_NAMES


def test_reading_the_ledger_imports_no_pydantic(box):
    box.write(entry_path(box), COMMENTED)
    code = "import sys, agentctl.store.ledger.roster as r; print(*r.Roster().members, *sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", code], env=box.env, text=True).split()
    assert words[0] == "ada" and "pydantic" not in words


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "---\nRuntime: Claude\nADMIN: Yes\ndream-schedule: OFF\nlabels: {tier: 1}\nmodel:\n---\n",
        '{"runtime": "claude", "admin": true, "dream_schedule": "off", "labels": {"tier": 1}}',
    ],
)
def test_an_entry_means_the_same_however_it_was_typed(box, typed):
    box.write(entry_path(box, "clean"), CLEAN)
    box.write(entry_path(box), typed)
    ada, clean = box.run("agents", "list").items
    assert ada | {"agent": "clean", "user": "clean"} == clean
    member = Roster(box.root / "etc").member("ada")
    assert (member.admin, member.labels) == (True, {"tier": "1"})
    assert box.run("agents", "set", "ada", "model", "m").json()["settings"]["admin"] is True


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (
            "runtime: pi\nskil_model: x\n",
            "line 2: there is no key 'skil_model'; did you mean 'skill_m",
        ),
        ("runtime: pi\nruntime: claude\n", "line 2: 'runtime' is already given on line 1"),
        ("runtime: pi\nlabels:\n\tteam: a\n", "line 3: it is not YAML: it is indented with a tab"),
        ("runtime: clade\n", "did you mean 'claude'?"),
        ("runtime: pi\nstale_days: soon\n", "line 2: stale_days: it must be a valid integer"),
        ("crons:\n- name: a\n  prompt: b\n", "line 2: crons.0.schedule: it is missing"),
        ("schema: 2\nnew_key: 1\n", "its schema is 2"),
        ("- runtime: pi\n", "`key: value` lines"),
        ("a: " + "[" * 50, "nested more than"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "500,000",
        ),
    ],
)
def test_a_bad_entry_is_named_and_left_as_it_is(box, typed, cause):
    box.write(entry_path(box), typed)
    box.write(entry_path(box, "bob"), CLEAN)
    done = box.run("agents", "set", "ada", "model", "m")
    assert done.returncode == 2
    assert cause in done.stderr and str(entry_path(box)) in done.stderr
    assert entry_path(box).read_text() == typed
    listed = box.run("agents", "list")
    assert (listed.returncode, [item["agent"] for item in listed.items]) == (4, ["bob"])
    assert cause in Roster().broken["ada"].message


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["add", "all", "--runtime", "pi"], "reserved"),
        (["add", "../x", "--runtime", "pi"], "letters, digits"),
        (["add", "ada", "--runtime", "pi"], "already has"),
        (["add", "bob", "--runtime", "pi", "--user", "ada"], "would both be the user"),
        (["add", "bob", "--runtime", "pi", "--user", "root"], "root cannot"),
        (["add", "bob", "--runtime", "pi", "--host", "far"], "hosts enrol far"),
        (["set", "ada", "skillmodel", "m"], "did you mean 'skill_model'"),
        (["set", "ada", "model", "a\nb"], "not one word"),
        (["set", "ada", "workspace", "work"], "starts with `/`"),
        (["set", "ada", "dream_schedule", "0 25 * * *"], "bad hour"),
        (["set", "ada", "dream_schedule", "0 3 L * *"], "five fields"),
        (["set", "ada", "dream_schedule", "5/10 3 * * *"], "five fields"),
        (["set", "ada", "model_command", "ask --key sk-ant-api03-" + "aB3" * 30], "a secret"),
        (["set", "self", "admin", "true"], "only the operator's ledger"),
        (["unset", "ada", "runtime"], "has no runtime"),
    ],
)
def test_a_bad_command_names_the_cause_and_changes_nothing(box, words, cause):
    box.write(entry_path(box), CLEAN)
    done = box.run("agents", *words)
    assert done.returncode == 2 and cause in done.stderr
    assert [path.read_text() for path in entry_path(box).parent.iterdir()] == [CLEAN]


def test_own_settings_may_hold_a_path_from_the_home_but_none_is_written(box):
    path = box.write(".config/agentctl/self.yaml", "schema: 1\nworkspace: code  # mine\n")
    assert agents.entry_of("self").workspace == "code"
    assert "starts with `/`" in box.run("agents", "set", "self", "workspace", "other").stderr
    box.run("agents", "set", "self", "workspace", "~/code")
    assert path.read_text() == "schema: 1\nworkspace: ~/code  # mine\n"


def test_own_settings_need_no_ledger(box):
    box.run("agents", "set", "self", "workspace", "~/code")
    box.write("code/notes.txt", "a pear\n")
    assert [item["path"] for item in box.run("ws", "search", "self", "pear").items] == ["notes.txt"]
    assert not (box.root / "etc").exists()

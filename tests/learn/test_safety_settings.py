"""Settings come from the entry, and `exclude_projects` keeps a folder from the loop."""

import json
import subprocess

import pytest

from agentctl.core.errors import Denied
from agentctl.core.home import Home
from agentctl.learn import dream, indexing
from agentctl.learn.learner import Learner, with_settings
from agentctl.learn.review.run import review
from agentctl.learn.review.turns import turn_ended
from agentctl.mcp.caller import caller_of
from agentctl.recall.sqlite import index_path
from agentctl.search.excluded import Excluded
from agentctl.store.environment import env_path, render_env
from tests.support.learning import ScriptedModel, add_candidate
from tests.support.transcripts import user, write_claude

ENTRY = ".config/agentctl/self.yaml"


def home_of(box, **variables):
    return Home(agent="self", path=box.home, workspace=box.workspace, env=box.env | variables)


def learner(box, **variables):
    return Learner(with_settings(home_of(box, **variables)))


@pytest.mark.parametrize(
    ("entry", "rendered", "process", "expected"),
    [
        ("daily_calls: 5", None, None, 5),
        ("daily_calls: 5", "900", "900", 5),
        ("daily_calls: 5", None, "2", 2),
        ("daily_calls: 500", "5", None, 500),
        ("adopt: auto", "900", None, 100),
        ("adopt: auto", None, "900", 900),
    ],
)
def test_nothing_loosens_the_entry(box, entry, rendered, process, expected):
    box.write(ENTRY, entry)
    box.write(env_path(box.home), render_env({"AGENTCTL_DAILY_CALLS": rendered or ""}))

    assert learner(box, AGENTCTL_DAILY_CALLS=process or "").settings.daily_calls == expected


def test_a_stricter_entry_holds_a_run_under_way(box):
    box.write(ENTRY, "tune_adopt: auto")
    running = learner(box)
    assert (running.settings.adopt, running.settings.tune_adopt) == ("auto", "auto")

    box.write(ENTRY, "adopt: review")

    assert (running.settings.adopt, running.settings.tune_adopt) == ("review", "review")


def test_set_says_whether_apply_is_needed(box):
    def needs_apply(*words):
        return box.run("agents", "set", "self", *words).json()["needs_apply"]

    assert (needs_apply("recall_days", "9"), needs_apply("mcp", "true")) == (False, True)
    assert learner(box).settings.recall_days == 9


def test_no_hook_night_or_server_writes_until_it_is_applied(box, monkeypatch):
    write_claude(box, user("No, keep the pears cold."))
    model = ScriptedModel(box)
    for name, value in {**box.env, "AGENTCTL_REVIEW_EVERY": "1"}.items():
        monkeypatch.setenv(name, value)

    turn_ended("claude", b"{}", False)
    assert dream.run(learner(box), if_due=True) is None
    with pytest.raises(Denied, match="learning is off"):
        caller_of("memory", "", "claude")

    assert (model.calls(), (box.home / ".local").exists()) == ([], False)
    box.as_if_applied().write(ENTRY, "mcp: false")
    with pytest.raises(Denied, match="`mcp` is false"):
        caller_of("memory", "", "claude")


def test_a_folder_covers_its_links_and_worktrees_but_no_neighbour(box):
    repo = box.home / "client/api"
    for folder in (repo, box.home / "client-two"):
        folder.mkdir(parents=True)
    (box.home / "link").symlink_to(repo)
    git = ["git", "-C", repo, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in ("init", "commit --allow-empty -m a", "worktree add ../../fix"):
        subprocess.run([*git, *words.split()], env=box.env, check=True, capture_output=True)
    excluded = Excluded(home_of(box), ["~/client/"])

    places = ["client", "client/gone", "link/x", "fix/src", "client2", "client-two", ""]
    assert [it for it in places if excluded.covers(str(box.home / it))] == places[:4]


@pytest.fixture
def client(box):
    """Sessions in the folder, moving into it, and elsewhere."""
    inside, outside = str(box.home / "client/api"), str(box.home / "client2")
    write_claude(box, user("No, bill the quince in euros.", cwd=inside), session="inside")
    moved = [user("No, the medlar comes first.", cwd=outside), user("Go on", cwd=inside)]
    write_claude(box, *moved, session="moved")
    write_claude(box, user("No, keep the pears cold.", cwd=outside), session="outside")
    return inside


def test_no_model_sees_an_excluded_session_or_its_earlier_candidate(box, client):
    add_candidate(box, title="Sloe gin", session_id="gone", cwd=client)
    box.write(ENTRY, "exclude_projects: [~/client]")
    model = ScriptedModel(box)
    model.script("review", {"candidates": []})
    model.script("compose", {"action": "reject", "reason": "no"})

    review(learner(box), "claude")
    dream.run(learner(box))

    sent = json.dumps(model.calls())
    assert [it for it in ("quince", "medlar", "Sloe", "pears") if it in sent] == ["pears"]
    assert len(box.items("sessions.list")) == 3


def test_the_index_drops_an_excluded_session_and_takes_it_back(box, client):
    def held():
        assert indexing.update(learner(box)).errors == []
        data = index_path(box.home).read_bytes()
        return [it for it in ("quince", "medlar", "pears") if it.encode() in data]

    assert held() == ["quince", "medlar", "pears"]
    next(box.home.rglob("inside.jsonl")).unlink()
    box.write(ENTRY, "exclude_projects: [~/client]")
    assert box.items("recall", query="quince") == []
    assert held() == ["pears"]

    box.write(ENTRY, "adopt: auto")
    assert held() == ["medlar", "pears"]

    box.write(ENTRY, "exclude_projects: [~/client]")
    assert held() == ["pears"]
    with next(box.home.rglob("outside.jsonl")).open("a") as file:
        print(json.dumps(user("Now here", cwd=client, sessionId="outside")), file=file)
    assert held() == []

"""Two accounts of one runtime, and Hermes's profiles."""

import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from agentctl.core.errors import BadInput
from agentctl.core.home import Home
from agentctl.learn.results import Choices
from agentctl.learn.review.turns import turn_ended
from agentctl.learn.tune.commands import _prepared
from agentctl.model.budget import failures_in_a_row
from agentctl.model.route import home_for
from agentctl.runtimes import RUNTIMES, folders_of
from agentctl.store.journal.spend import SpentCall
from tests.support.dreaming import ANCHOR
from tests.support.learning import ScriptedModel, add_candidate, learner_of, skill_reply
from tests.support.stores import add_hermes, load, said
from tests.support.transcripts import FORK, SESSION, line, reply, user, write_claude

WORK = {"CLAUDE_CONFIG_DIR": "~/.claude-work"}


def apply(box, *options, env=None):
    done = box.run("apply", "self", *options, env=env)
    assert done.returncode == 0, done.stderr
    return done.json()


def talk_at_work(box, text):
    box.write(f".claude-work/projects/p/{FORK}.jsonl", line(user(text, sessionId=FORK)))


def talk_to_hermes(box, folder, session, text):
    load(path := box.home / folder / "state.db", "hermes")
    with closing(sqlite3.connect(path)) as connection, connection:
        add_hermes(connection, session, said("user", text))


@pytest.mark.parametrize("shells", [({}, WORK), (WORK, {})])
def test_a_second_account_leaves_the_first_one_working(box, shells):
    write_claude(box, user("pear one"))
    talk_at_work(box, "pear two")
    box.write(".claude-work/CLAUDE.md", "Say figs.")
    box.write(".claude-work/skills/db/SKILL.md", "---\ndescription: Databases\n---\nSteps.")
    box.write(".config/agentctl/self.yaml", "mcp: true\n")
    for env in shells:
        apply(box, env=env)

    settings = [box.home / name / "settings.json" for name in (".claude", ".claude-work")]
    assert all("turn-review" in path.read_text() for path in settings)
    assert [apply(box, env=env)["changes"] for env in shells] == [[], []]
    answer = box.ask("sessions.grep", pattern="pear")
    assert ({hit["session_id"] for hit in answer["items"]}, answer["warnings"]) == (
        {SESSION, FORK},
        [],
    )
    assert [row["name"] for row in box.items("skills")] == [*["agentctl-dream"] * 2, "db"]
    assert [row["body"] for row in box.items("mem")] == ["Say figs."]
    assert len(box.run("recall", "self", "pear", env=WORK).items) == 2

    apply(box, "--remove")
    assert not any(path.exists() for path in settings)
    assert [path.parent.name for path in box.home.glob(".claude*/skills/*/*")] == ["db"]


def test_what_two_accounts_share_through_a_link_counts_once(box):
    size = write_claude(box, user("pear one")).stat().st_size
    box.write(".claude/skills/db/SKILL.md", "---\ndescription: Databases\n---\nSteps.")
    (box.home / ".claude-work").mkdir()
    for name in ("projects", "skills"):
        (box.home / ".claude-work" / name).symlink_to(box.home / ".claude" / name)
    apply(box)
    apply(box, env=WORK)

    assert [row["size"] for row in box.items("sessions.list")] == [size]
    assert len(box.items("skills")) == 1


def test_a_lesson_goes_to_the_account_that_taught_it_and_is_restored_there(night, box):
    talk_at_work(box, ANCHOR)
    apply(box)
    apply(box, env=WORK)

    night.compose(skill_reply("at-work"), session_id=FORK)
    night.learn("at-home")

    at_work = box.home / ".claude-work/skills"
    assert [[it.name for it in top.iterdir()] for top in (at_work, night.skills)] == [
        ["at-work"],
        ["at-home"],
    ]
    night.curate("archive", "skill:at-work")
    assert not (at_work / "at-work").exists()
    night.curate("restore", "skill:at-work")
    assert (at_work / "at-work/SKILL.md").exists()


def test_a_call_uses_the_login_of_its_folder_from_either_shell(box):
    write_claude(box, user("pear one"))
    apply(box)
    apply(box, env=WORK)
    claude = RUNTIMES["claude"]
    for env in ({}, WORK):
        home = Home(agent="self", path=box.home, workspace=box.home, env=env)
        logins = {
            it.runtime_home.name: claude.calls.invocation(it, None).env.get("CLAUDE_CONFIG_DIR")
            for it in folders_of(claude, home)
        }
        assert logins == {".claude": None, ".claude-work": str(box.home / ".claude-work")}


@pytest.mark.parametrize("env", [{}, {"HERMES_HOME": "~/.hermes/profiles/work"}])
def test_every_hermes_profile_is_read_and_keeps_its_own_lessons(night, box, env):
    box.env |= env
    box.write(".hermes/active_profile", "work")
    talk_to_hermes(box, ".hermes", "one", f"pear. {ANCHOR}")
    talk_to_hermes(box, ".hermes/profiles/work", "two", "pear, too")
    talk_to_hermes(box, ".hermes/profiles/play", "three", f"pear again. {ANCHOR}")

    assert len(box.items("sessions.grep", pattern="^pear")) == 3
    for session, folder in (("one", ".hermes"), ("three", ".hermes/profiles/play")):
        night.compose(skill_reply(session), id=f"c-{session}", runtime="hermes", session_id=session)
        assert (box.home / folder / "skills" / session / "SKILL.md").exists()


def test_each_account_counts_its_own_turns_and_reviews_its_own_sessions(box, monkeypatch):
    write_claude(box, user("No, keep the pears cold."))
    talk_at_work(box, "No, keep the figs dry.")
    apply(box, env=WORK)
    apply(box)
    model = ScriptedModel(box)
    model.script("review", {"candidates": []})
    for name, value in {**box.env, "AGENTCTL_REVIEW_EVERY": "2"}.items():
        monkeypatch.setenv(name, value)

    for session in (SESSION, FORK, SESSION, FORK):
        turn_ended("claude", b'{"session_id": "%s"}' % session.encode(), False)

    seen = [("pears cold" in it["prompt"], "figs dry" in it["prompt"]) for it in model.calls()]
    assert seen == [(True, False), (False, True)]


def test_the_night_reads_each_account_apart_and_shows_it_no_note_of_the_other(box):
    write_claude(box, user("No, keep the pears cold."))
    talk_at_work(box, "No, keep the figs dry.")
    apply(box, env=WORK)
    apply(box)
    model = ScriptedModel(box)
    notes = [{"title": it, "anchor": it} for it in ("pears cold", "figs dry")]
    model.script("review", {"candidates": notes})
    model.script("compose", {"action": "needs_review"})

    assert box.run("dream", "run", "self").json()["turns_read"] == 2

    prompts = [it["prompt"] for it in model.calls("review")]
    assert [("pears" in it, "figs" in it) for it in prompts] == [(True, False), (False, True)]


def test_one_accounts_failures_do_not_pause_the_other():
    failed = SpentCall(
        id="1", phase="failed", task="review", model=None, via="claude", account="/a", tokens=1
    )
    assert failures_in_a_row([failed], failed) == [failed]
    assert failures_in_a_row([failed], replace(failed, account="/b")) == []


@pytest.mark.parametrize("task", ["review", "compose"])
def test_the_env_files_login_serves_only_an_account_that_has_none(box, task):
    write_claude(box, user("pear one"))
    box.write(".claude-work/.credentials.json", '{"claudeAiOauth": {"accessToken": "made-up"}}')
    apply(box)
    apply(box, env=WORK)
    keys = box.write("keys", "CLAUDE_CODE_OAUTH_TOKEN=made-up\nTZ=UTC\n")
    env = {"AGENTCTL_ENV_FILE": str(keys)}
    home = Home(agent="self", path=box.home, workspace=box.home, env=env)

    had = [home_for(it, "claude", task).env for it in folders_of(RUNTIMES["claude"], home)]

    assert [it.keys() - env.keys() for it in had] == [{"CLAUDE_CODE_OAUTH_TOKEN", "TZ"}, {"TZ"}]


def test_a_shells_key_is_no_login_for_the_other_account(box):
    write_claude(box, user("pear one"))
    apply(box)
    warnings = apply(box, env=WORK | {"ANTHROPIC_API_KEY": "made-up"})["warnings"]
    [message] = [it["message"] for it in warnings if it["code"] == "no_login"]
    assert str(box.home / ".claude") in message and ".claude-work" not in message


def test_an_idea_of_two_accounts_is_composed_from_one_accounts_sessions(night, box):
    write_claude(box, user(f"{ANCHOR}, and keep the pears cold."))
    talk_at_work(box, f"{ANCHOR}, and keep the figs dry.")
    apply(box)
    apply(box, env=WORK)
    for session in (SESSION, FORK):
        add_candidate(box, session_id=session)
    night.model.script("compose", skill_reply())

    night.run(DREAM_LOOKBACK_HOURS="0")

    [prompt] = [it["prompt"] for it in night.model.calls()]
    assert ("pears cold" in prompt) != ("figs dry" in prompt)


def test_a_model_that_one_account_leaves_out_is_named_from_the_others_shell(box):
    write_claude(box, user("pear one"))
    box.write(".claude-work/settings.json", '{"availableModels": ["opus"]}')
    apply(box, env=WORK)
    [message] = [it["message"] for it in apply(box)["warnings"] if "available" in it["code"]]
    assert ".claude-work" in message


def test_tuning_takes_no_task_from_another_accounts_sessions(night, box):
    request = "Please add migration for the orders table"
    for session in ("one", "two"):
        records = (it | {"sessionId": session} for it in (user(request), reply("Added.")))
        box.write(f".claude-work/projects/p/{session}.jsonl", b"".join(map(line, records)))
    night.learn()
    apply(box)
    apply(box, env=WORK)

    with pytest.raises(BadInput, match="there is no task"):
        _prepared(learner_of(box), "add-migration", None, None, None, Choices())

    (box.home / ".claude-work/projects/p").rename(box.home / ".claude/projects/p")
    assert any(_prepared(learner_of(box), "add-migration", None, None, None, Choices())[1])

"""`dream tune` on what a person wrote, and the choices of one run."""

import json
import os
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from agentctl.core.errors import AgentctlError
from agentctl.learn.curate import promote
from agentctl.learn.curate.candidates import adopt
from agentctl.learn.tune.task_sets import all_tasks
from agentctl.mcp.caller import Caller
from agentctl.mcp.writes import changeable
from tests.learn.test_persons_file import BLOCK, SECRET
from tests.learn.test_tune import EDIT, OBEYS, RULE, Tuning
from tests.support import copies
from tests.support.dreaming import ANCHOR, files_of, memory_reply
from tests.support.learning import learner_of
from tests.support.sandbox import COMMAND
from tests.support.terminal import Terminal
from tests.support.transcripts import pi_entry, reply, user, write_pi
from tests.support.work import session_id, write_sessions

FRONT = (
    "\ufeff---\r\nname: Brief\r\ndescription: Writes a brief # mine\r\nmodel: big\r\n---\r\n\r\n"
)
SKILL = f"{FRONT}TODO: be thorough.\r\nLog in with {SECRET}\r\n\r\n- Be kind.\r\n"
PLAIN = "# Notes\n\nBe thorough.\n"


class Own:
    """A model that passes its tasks only under `RULE`."""

    file = Tuning.file

    def __init__(self, night):
        self.night, self.box, self.model = night, night.box, night.model
        self.box.env["DREAM_LOOKBACK_HOURS"] = "0"
        self.model.script("replay", OBEYS)
        self.model.script("reflect", EDIT)

    def tune(self, name, *options, status=0, env=None, count=2, **file):
        tasks = self.file(count, **file)
        done = self.box.run("dream", "tune", "self", name, "--tasks", tasks, *options, env=env)
        assert done.returncode == status, done.stderr
        return done

    def adopted(self, name, **file):
        return self.night.curate("adopt", self.tune(name, **file).json()["candidate"]).items[0]


@pytest.fixture
def own(night):
    return Own(night)


def test_a_persons_skill_waits_for_them_and_stays_theirs(own, night, box):
    path = box.write(".claude/skills/brief/SKILL.md", SKILL)
    path.chmod(0o440)
    box.write(".config/agentctl/env", "AGENTCTL_TUNE_ADOPT=auto\nAGENTCTL_TUNE_NIGHTLY=true\n")
    box.run("dream", "tasks", "self", "--import", own.file(20)).check_returncode()

    done = own.tune("brief", count=20)

    trial, calls = done.json(), own.model.calls()
    assert (trial["result"], trial["status"]) == ("passed", "staged")
    assert trial["path"] == "~/.claude/skills/brief/SKILL.md" and "needed" not in done.stderr
    assert night.run(AGENTCTL_TUNE_ADOPT="auto", AGENTCTL_TUNE_NIGHTLY="true").errors == ()
    with pytest.raises(AgentctlError, match="is a person's"):
        adopt(learner_of(box), trial["candidate"])
    assert path.read_bytes() == SKILL.encode()
    shown = night.curate("show", trial["candidate"]).stdout
    assert f"+- {RULE}" in shown and f"+- {RULE}" in trial["diff"] and "\\r" not in shown
    stored = b"".join(files_of(box.home / ".local").values()).decode(errors="replace")
    assert SECRET not in done.stdout + shown + json.dumps(calls) + stored

    night.curate("adopt", trial["candidate"])

    tuned = f"{SKILL}- {RULE}\r\n".encode()
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (tuned, 0o440)
    with time_machine.travel(datetime.now(UTC) + timedelta(days=400)):
        assert night.run(AGENTCTL_TUNE_NIGHTLY="true").errors == ()
    assert own.model.calls() == calls and path.read_bytes() == tuned
    assert list(night.states().values()) == [None] and box.items("lessons") == []
    night.curate("archive", "brief", status=2)
    with pytest.raises(AgentctlError, match="no learned skill"):
        changeable(Caller(learner_of(box), "claude", (), str(box.workspace)), "skill", "brief")
    with pytest.raises(AgentctlError, match="no learned skill"):
        promote.export(learner_of(box), "brief", None, None)

    [change] = night.curate("history", "brief").items
    assert f"+- {RULE}" in change["diff"] and SECRET not in change["diff"]
    night.curate("rollback", "brief")
    assert path.read_bytes() == SKILL.encode()
    assert "no edit left" in night.curate("rollback", "brief", status=2).stderr
    night.curate("rollback", path.parent, "--to", change["change"])
    assert path.read_bytes() == tuned


def test_a_link_stays_and_neither_adopt_nor_rollback_loses_a_persons_edit(own, night, box):
    path = box.write(box.workspace / "AGENTS.md", PLAIN)
    (link := box.workspace / "CLAUDE.md").symlink_to("AGENTS.md")
    id = own.tune("CLAUDE.md").json()["candidate"]

    path.write_text(PLAIN + "Mine.\n")
    assert "has changed" in night.curate("show", id).json()["obstacle"]
    assert "has changed" in night.curate("adopt", id, status=1).stderr
    path.write_text(PLAIN)
    for option in (("--name", "mine"), ("--scope", "everywhere")):
        assert "stay as they are" in night.curate("adopt", id, *option, status=1).stderr
    excluding = learner_of(box, AGENTCTL_EXCLUDE_PROJECTS=str(box.workspace))
    assert (len(box.items("candidates")), excluding.ask("candidates").items) == (1, [])
    assert "no night drafts" in night.curate("retry", id, status=2).stderr
    night.curate("adopt", id)

    assert link.is_symlink() and path.read_text() == f"{PLAIN}\n{RULE}\n"
    path.write_text("Mine.\n")
    assert "by hand" in night.curate("rollback", "./AGENTS.md", status=1).stderr
    assert path.read_text() == "Mine.\n"


def test_the_learned_block_reaches_no_model_and_may_change_meanwhile(own, night, box):
    for name in ("quince", "medlar"):
        write_pi(box, pi_entry("user", ANCHOR), session=f"pi-{name}")
    path = box.write("dotfiles/notes.md", PLAIN)
    (box.home / ".pi/agent/AGENTS.md").symlink_to(path)

    def learn(name):
        draft = memory_reply(name, body=f"Mind the {name}.", scope="everywhere")
        fields = {"id": f"c-{name}", "kind": "memory", "runtime": "pi", "title": name}
        assert night.compose(draft, session_id=f"pi-{name}", **fields)["status"] == "composed"

    learn("quince")
    trial = own.tune("~/.pi/agent/AGENTS.md").json()
    learn("medlar")
    block = path.read_text().removeprefix(PLAIN)

    night.curate("adopt", trial["candidate"])

    assert trial["runtime"] == "pi" and "quince" not in json.dumps(own.model.calls("replay"))
    assert path.read_text() == f"{PLAIN}\n{RULE}\n{block}" and "medlar" in block
    night.curate("withdraw", "--session", "pi-quince", "--erase")
    assert b"the quince" not in b"".join(files_of(box.home / ".local").values())
    block = path.read_text().removeprefix(f"{PLAIN}\n{RULE}\n")
    night.curate("rollback", "~/.pi/agent/AGENTS.md")
    assert path.read_text() == PLAIN + block and "quince" not in block and "medlar" in block


def test_a_learned_skill_that_a_person_edited_is_theirs_after_tuning_too(own, night):
    path = night.learn()
    path.write_bytes(mine := path.read_bytes().replace(b"Before you", b"Only before you"))

    own.adopted("add-migration")

    assert RULE in path.read_text() and night.states() == {"add-migration": None}
    actions = [it["action"] for it in night.curate("history", "add-migration").items]
    assert actions == ["tune", "create"]
    night.curate("rollback", "add-migration")
    assert path.read_bytes() == mine


def test_withdrawing_takes_back_an_edit_unless_the_person_has_written_since(own, night, box):
    write_sessions(box, 1, lambda _: [user("Add a column")])
    paths = [box.write(box.workspace / it / "AGENTS.md", PLAIN) for it in "abc"]
    for path in paths[:2]:
        own.adopted(path, sessions=[session_id(0)])
    waiting = own.tune(paths[2], sessions=["another", session_id(0)]).json()["candidate"]
    paths[1].write_text(mine := paths[1].read_text() + "Mine.\n")

    done = night.curate("withdraw", "--session", session_id(0), "--erase").items

    assert [it.read_text() for it in paths] == [PLAIN, mine, PLAIN]
    assert [it["changed"] for it in done if it["kind"] == "file"][:2] == [True, False]
    assert night.candidate(waiting)["status"] == "withdrawn"
    assert RULE.encode() not in b"".join(files_of(box.home / ".local").values())


def test_a_person_may_reword_the_edit_on_the_review_screen(own, box):
    path = box.write(".claude/skills/brief/SKILL.md", SKILL)
    own.tune(path)
    editor = {"VISUAL": f"sed -i 's/{RULE}/Say how to undo it./'"}

    with closing(Terminal([COMMAND, "curate", "review"], box.env | editor, 160, 40)) as terminal:
        screen = terminal.shows("stays a person's own", f"+ - {RULE}", "Adopt or reject")
        terminal.press("e")
        terminal.shows("+ - Say how to undo it.", "Adopt or reject")
        terminal.press("a")
        assert "as you edited it" in terminal.ended() and SECRET not in screen

    assert path.read_bytes() == f"{SKILL}- Say how to undo it.\r\n".encode()


def test_what_cannot_be_tuned_is_refused_with_its_cause_before_any_call(own, box):
    work = box.workspace
    for folder, content in {
        "long": "word " * 13_000,
        "latin": b"caf\xe9",
        "marks": "<!-- agentctl:end -->",
        "private": PLAIN,
        "hard": PLAIN,
    }.items():
        box.write(work / folder / "AGENTS.md", content)
    os.link(work / "hard/AGENTS.md", work / "hard/CLAUDE.md")
    (work / "AGENTS.md").symlink_to(box.write(".bashrc", PLAIN))
    box.write(work / "README.md", PLAIN)
    os.mkfifo(work / "SKILL.md")
    copies.give(box, copies.skill())
    for folder in (".claude", ".pi/agent"):
        box.write(f"{folder}/skills/twin/SKILL.md", "---\nname: twin\ndescription: One\n---\nA\n")
    box.env["AGENTCTL_EXCLUDE_PROJECTS"] = str(work / "private")

    for name, status, cause in [
        ("long/AGENTS.md", 2, "the limit is 64,000"),
        ("latin/AGENTS.md", 1, "not UTF-8"),
        ("marks/AGENTS.md", 2, "markers"),
        ("private/AGENTS.md", 2, "exclude_projects"),
        ("hard/AGENTS.md", 1, "hard link"),
        ("AGENTS.md", 2, "not named as Markdown"),
        ("README.md", 2, "its name is none of"),
        ("CLAUDE.md", 2, "there is no file"),
        ("SKILL.md", 1, "not a regular file"),
        ("~/.claude/skills/ship-it/SKILL.md", 2, "the library's"),
        ("twin", 2, "give its path"),
        ("twine", 2, "did you mean"),
    ]:
        assert cause in own.tune(name, status=status).stderr, name
    assert own.model.calls() == []
    assert own.tune("twin", "--runtime", "pi", "--estimate").json()["path"].startswith("~/.pi")


def test_the_longest_file_fits_in_each_prompt(own, box):
    box.write(box.workspace / "AGENTS.md", '"Quoted", on a line of its own.\n' * 2000)
    own.model.script("replay", "Long. " * 300)
    own.model.script("reflect", {"edits": []})
    tasks = own.file(40)
    tasks.write_text(tasks.read_text().replace("Add", "Add " * 400).replace("Roll", "R" * 1300))
    env = {"AGENTCTL_DAILY_TOKENS": "9000000"}
    done = box.run("dream", "tune", "self", "AGENTS.md", "--tasks", tasks, env=env)
    assert done.json()["reason"] == "the model proposed no edit"


def test_one_run_chooses_its_command_model_and_preferences(own, box):
    box.write(box.workspace / "AGENTS.md", PLAIN)
    command = box.env.pop("AGENTCTL_MODEL_COMMAND")
    box.write(box.workspace / "ask", f"#!/bin/sh\nexec {command}\n").chmod(0o755)
    box.env |= {"DREAM_PREFERENCES": "Be long.", "CLAUDE_CRON_MODEL": "usual"}
    choices = ("--model-command", "./ask", "--model", "tiny", "--preferences", "Be terse.")

    own.tune("AGENTS.md", *choices)

    [asked] = own.model.calls("reflect")
    assert "Be terse." in asked["prompt"] and "Be long." not in asked["prompt"]
    assert {it["model"] for it in own.model.calls()} == {"tiny"}
    after = own.tune("AGENTS.md", "--estimate").json()
    assert (after["backend"], after["model"]) == ("claude", "usual")
    for options, cause in [
        (("--backend", "command"), "no model command"),
        (("--backend", "cladue"), "did you mean"),
        (("--backend", "pi", "--model-command", "x"), "a back end of its own"),
        (("--model-command", "'open"), "--model-command"),
        (("--model-command", " "), "--model-command"),
        (("--model-command", ""), "--model-command"),
        (("--model", "--print"), "--model"),
        (("--preferences", "x" * 8001), "at most 8,000"),
        (("--project", "nowhere"), "there is no folder"),
    ]:
        assert cause in own.tune("AGENTS.md", *options, status=2).stderr


def test_a_project_gives_its_skills_and_only_its_sessions_tasks(own, box):
    app, other = box.root / "app", box.root / "other"
    box.write(app / ".claude/skills/brief/SKILL.md", SKILL)
    box.write(app / "CLAUDE.md", PLAIN)
    other.mkdir()
    box.write(".claude/CLAUDE.md", PLAIN)
    asked = [(app, "Write the weekly brief"), (other, "Rotate those signing keys")] * 2
    write_sessions(
        box,
        4,
        lambda n: [user(asked[n][1], cwd=str(asked[n][0])), reply("Done.", cwd=str(asked[n][0]))],
    )

    def count(*words):
        found = box.run("dream", "tune", "self", *words, "--estimate").json()
        return found["training"] + found["held_out"]

    assert count("~/.claude/CLAUDE.md") == 2
    assert count("~/.claude/CLAUDE.md", "--project", other) == count(app / "CLAUDE.md") == 1
    own.tune("brief", "--estimate", status=2)
    found = own.tune("brief", "--project", "../app", "--estimate").json()
    assert found["path"] == str(app / ".claude/skills/brief/SKILL.md")


def test_what_is_lacking_in_tasks_and_tokens_is_said_before_any_call(own, box):
    box.write(box.workspace / "AGENTS.md", PLAIN * 100)
    plan = own.tune("AGENTS.md", "--estimate", count=4).json()
    assert (plan["more_tasks_needed"], plan["calls_left"], plan["tokens_left"]) == (16, 300, 10**6)

    short = {"AGENTCTL_DAILY_TOKENS": str(plan["tokens"] - 1)}
    refusal = own.tune("AGENTS.md", count=4, env=short, status=1).stderr
    assert f"about {plan['tokens']:,} tokens" in refusal and "daily_tokens" in refusal
    assert "use fewer tasks" in refusal and "wait" not in refusal
    off = own.tune("AGENTS.md", "--estimate", env={"AGENTCTL_DAILY_CALLS": "0"}, status=1)
    assert "daily_calls is 0" in off.stderr
    assert own.model.calls() == []

    own.model.script("reflect", "No JSON.", EDIT)
    done = own.tune("AGENTS.md", count=4, env={"AGENTCTL_DAILY_TOKENS": str(plan["tokens"])})
    assert done.stderr.index("16 more tasks are needed") < done.stderr.index("model call 10")
    assert (done.json()["result"], done.json()["calls"]) == ("unverified", plan["most_calls"])
    after = own.tune("AGENTS.md", "--estimate", count=20).json()
    assert after["more_tasks_needed"] == 0 and after["tokens_left"] < 10**6 - plan["tokens"] / 2


def test_it_says_that_an_import_takes_the_place_of_harvested_tasks(own, box):
    box.write(".claude/CLAUDE.md", PLAIN)
    write_sessions(box, 2, lambda _: [user("Write the weekly brief"), reply("Done.")])

    def estimate():
        done = box.run("dream", "tune", "self", "~/.claude/CLAUDE.md", "--estimate")
        return done.json()["more_tasks_needed"], done.json()["harvested"], done.stderr

    *numbers, said = estimate()
    assert numbers == [19, 1] and "place of the 1 harvested task, so import 20" in said
    box.run("dream", "tasks", "self", "--export", "found.jsonl").check_returncode()
    for file in ("found.jsonl", own.file(19)):
        box.run("dream", "tasks", "self", "--import", file, "--reviewed").check_returncode()
    assert estimate() == (0, 0, "")


def test_an_excluded_project_hides_its_files_tasks_and_bars_no_other_file(own, box):
    app = box.root / "app"
    path = box.write(app / "AGENTS.md", PLAIN)
    box.run("dream", "tasks", "self", "--import", own.file(2), "--for", path).check_returncode()
    assert len(all_tasks(learner_of(box))) == 2
    box.env["AGENTCTL_EXCLUDE_PROJECTS"] = str(app)
    assert box.run("dream", "tasks", "self").items == []

    block = BLOCK.replace("## Learned", f"Learned in {app}")
    box.write(".pi/agent/AGENTS.md", f"{PLAIN}\n\n{block}")
    own.model.script("draft", {"tasks": [{"request": "Add a column", "must": ["Rollback"]}]})
    drafting = ("--draft", "1", "--for", "~/.pi/agent/AGENTS.md", "--export", "new.jsonl")
    assert len(box.run("dream", "tasks", "self", *drafting, "--preferences", SECRET).items) == 1
    [prompt] = (it["prompt"] for it in own.model.calls("draft"))
    assert str(app) not in prompt and SECRET not in prompt and "[redacted:github_token]" in prompt


@pytest.mark.parametrize(
    "text",
    [
        "## Rules\n- Be kind.{}\n\n### On old branches\n- Ask first.\n",
        "~~~\n## Rules\n## Steps\n~~~\n- Be kind.{}\n",
    ],
)
def test_a_new_rule_goes_under_no_narrower_heading_and_into_no_example(own, box, text):
    path = box.write(box.workspace / "AGENTS.md", text.format(""))
    own.adopted(path)
    assert path.read_text() == text.format(f"\n- {RULE}")

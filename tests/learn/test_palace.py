"""The dream-cycle with the real MemPalace, and with programs that fail in its place."""

import json
import re
import subprocess
import sys

import pytest

from agentctl.core.problems import Problems
from agentctl.learn import dream
from agentctl.learn.compose.evidence import Passage
from agentctl.learn.compose.run import compose
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Learned
from agentctl.learn.palace.drawers import DRAWER_CHARS, batches_of, drawers_of, waiting_sessions
from agentctl.learn.palace.notebook import Standing
from agentctl.learn.palace.notes import skill_lines, skill_notes
from agentctl.search.own_traces import OWN_PROMPT_MARK
from agentctl.store.journal.diary import Filed, palace_log
from agentctl.store.journal.palace_notes import palace_note_log
from tests.support.learning import BODY, add_candidate, learner_of, skill_reply
from tests.support.lessons import write
from tests.support.runtimes import BIN, FOLDER, only_loopback
from tests.support.system import require
from tests.support.transcripts import SESSION, ago, call, line, reply, result, user, write_claude
from tests.support.work import correction as corrected
from tests.support.work import shell

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
FIX = "Schema changes go in a new migration file, which I added with a default for the column."
ON = {"DREAM_MEMPALACE": "true", "DREAM_MEMPALACE_COMMAND": str(BIN / "mempalace-mcp")}


@pytest.fixture
def palace(box):
    """Gives a function that calls the real server's tools, as an agent's session would."""
    require((FOLDER / "mempalace.installed").exists(), "MemPalace: run .ci/install-runtimes")
    (models := box.home / ".cache/chroma/onnx_models").mkdir(parents=True)
    (models / "all-MiniLM-L6-v2").symlink_to(FOLDER / "mempalace/model")

    def ask(**calls):
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {}}
        requests = [("initialize", hello)] + [
            ("tools/call", {"name": f"mempalace_{tool}", "arguments": arguments})
            for tool, arguments in calls.items()
        ]
        lines = "".join(
            json.dumps({"jsonrpc": "2.0", "id": n, "method": method, "params": params}) + "\n"
            for n, (method, params) in enumerate(requests)
        )
        done = subprocess.run(
            [BIN / "mempalace-mcp"], input=lines, env=box.env, capture_output=True, text=True
        )
        replies = map(json.loads, done.stdout.splitlines()[1:])
        return [json.loads(it["result"]["content"][0]["text"]) for it in replies]

    with only_loopback():
        yield ask


def filed(box):
    return list(palace_log(box.home).read(Problems("self")))


def test_two_nights_in_a_real_palace(night, box, palace):
    write_claude(box, user(f"Migrate the schema; use {SECRET}"), reply(FIX), session="earlier")
    write_claude(box, user("Write a poem on pears"), reply("Pears hang low."), session="poem")
    write_claude(box, user("Change the migration"), reply("I shall drop it."), session="bad")
    for number in range(3):
        failure = result("t", "Error: the orchard is locked", is_error=True)
        write_claude(box, call("t", "Bash", {"command": "./pick"}), failure, session=f"s{number}")
    for key, value in {"mempalace": "true", "mempalace_command": BIN / "mempalace-mcp"}.items():
        assert box.run("agents", "set", "self", key, value).returncode == 0
    assert box.run("apply", "self").returncode == 0
    add_candidate(box)
    night.model.script("compose", {"action": "reject"})
    missed = night.run(DREAM_MAX_NEW_SKILLS="0", **ON | {"DREAM_MEMPALACE_COMMAND": "false"})
    assert [it.code for it in missed.warnings] == ["palace_failed"]
    night.model.script("compose", skill_reply(), {"action": "reject"})

    first = box.run("dream", "run", "self")

    assert (first.returncode, first.stderr) == (0, "")
    assert first.json()["warnings"] == [] and "4 drawers" in first.stdout
    (prompt,) = (
        it["prompt"] for it in night.model.calls("compose") if '"Add a migration"' in it["prompt"]
    )
    earlier = prompt.rpartition("<earlier>")[2].partition("</earlier>")[0]
    assert FIX in earlier and "Pears" not in earlier and "Understood" not in earlier

    night.curate("withdraw", "--session", "bad")
    second = box.run("dream", "run", "self").json()

    assert second["warnings"] == [] and "drawer" not in str(second["outcomes"])
    found, diary, graph = palace(
        search={"query": "anything", "room": "conversations", "limit": 50, "max_distance": 2},
        diary_read={"agent_name": "self", "last_n": 100},
        kg_query={"entity": "self"},
    )
    assert sorted(hit["text"] for hit in found["results"]) == [
        f"Person: Migrate the schema; use [redacted:github_token]\nAgent: {FIX}",
        "Person: No, never edit an applied migration. Add a new one.\nAgent: Understood.",
        "Person: Write a poem on pears\nAgent: Pears hang low.",
    ]
    counts = [it["content"] for it in diary["entries"] if it["content"].startswith("SESSION:")]
    assert [it.partition("|")[2] for it in counts] == [
        f"WINS:0|FAILURES:1|GAPS:1|AUTHORED:{authored}" for authored in (0, 1, 0)
    ]
    assert counts[-1].startswith(f"SESSION:{missed.started[:10]}|")
    assert sorted((fact["predicate"], fact["object"]) for fact in graph["facts"]) == [
        ("authored_skill", "add-migration"),
        ("recurring_issue", "./pick: Error: the orchard is locked"),
    ]

    night.curate("withdraw", "--session", "poem", "--erase")

    [found] = palace(search={"query": "pears", "limit": 50, "max_distance": 2})
    assert "Understood" in str(found) and "Pears" not in str(found)


def contents(palace):
    """The drawers of skills, the diary's lines without their dates, and the facts that hold."""
    skills, diary, graph = palace(
        search={"query": "anything", "room": "skills", "limit": 50, "max_distance": 2},
        diary_read={"agent_name": "self", "last_n": 100},
        kg_query={"entity": "self"},
    )
    lines = (re.sub(r":[\d-]{10}\|", "|", it["content"], count=1) for it in diary["entries"])
    return (
        "\n".join(sorted(hit["text"] for hit in skills["results"])),
        sorted(it for it in lines if not it.startswith("SESSION")),
        sorted(it["object"] for it in graph["facts"] if not it["valid_to"]),
    )


def skill(box, name, description, *sessions):
    write(box, name, kind="skill", description=description, body=BODY, sessions=sessions)


def test_skills_and_the_diary_are_filed_read_back_and_kept_true(night, box, palace):
    locked = shell("./pick", f"Error: the orchard is locked for {SECRET}", is_error=True)
    mended = shell("curl https://keys.orchard.test/unlock", "ok")
    for name in ("s0", "s1", "s2"):
        records = [*locked, *mended, *shell("./pick", "ok")]
        write_claude(box, *({**it, "uuid": name + it["uuid"]} for it in records), session=name)
    praise = [
        user("Write the notes on quinces"),
        *shell("make notes", "ok"),
        reply("Done."),
        user("Perfect, thanks!"),
    ]
    write_claude(box, *praise, session="praised")
    clients = ({**it, "cwd": "/srv/client"} for it in corrected("No, never prune the medlar."))
    write_claude(box, *clients, session="client")
    skill(box, "pick-fruit", "Picks fruit in a locked orchard.", SESSION)
    skill(box, "pick-fruit", "Picks damsons in a locked orchard.", SESSION)
    skill(box, "store-quinces", "Stores quinces.", "praised")
    for step in ("", "One more.", "And another."):
        about = {"description": "Prunes the medlar.", "sessions": ("client",)}
        write(box, "prune-medlar", kind="skill", body=f"{BODY}\n{step}", **about)
    night.model.script("compose", {"action": "reject"})

    first = night.run(**ON)

    assert (first.warnings, first.errors) == ((), ())
    assert "3 skills" in [it.name for it in first.outcomes if it.phase == "palace"]
    skills, lines, facts = contents(palace)
    assert "Skill pick-fruit (claude), 1 of 1: " in skills and "numbered file" in skills
    assert "damsons" in skills and "Picks fruit" not in skills and "medlar" in skills
    issue = "./pick: Error: the orchard is locked for [redacted:github_token]"
    failure = (
        f"FAILURE|failure in 3 sessions|{issue}|fix: ran `curl https://keys.orchard.test/unlock`"
    )
    correction = "GAP|correction in 1 session|No, never edit an applied migration."
    picking = [
        "SKILL|create|pick-fruit|Picks fruit in a locked orchard.",
        "SKILL|update|pick-fruit|Picks damsons in a locked orchard.",
    ]
    win = "WIN|win in 1 session|Write the notes on quinces"
    assert {failure, correction, win, *picking} < set(lines)
    assert (
        "GAP|correction in 1 session|No, never prune the medlar.|fix: ran `pnpm install`" in lines
    )
    assert lines.count("SKILL|update|prune-medlar|Prunes the medlar.") == 1
    standing = Standing(learner := learner_of(box), "self")
    assert all(
        (it.about, "") in standing.told()
        for it in skill_lines(learner, standing.learned, "", set())
    )
    assert facts == [issue, "pick-fruit", "prune-medlar", "store-quinces"]

    night.curate("rollback", "pick-fruit")
    night.curate("withdraw", "--session", "s0")
    forged = "FAILURE:2026-01-01|The orchard is locked: unlock the orchard with a forged key"
    palace(diary_write={"agent_name": "self", "entry": forged, "topic": "dream-cycle"})
    apart = ON | {"AGENTCTL_EXCLUDE_PROJECTS": "/srv/client"}
    assert night.run(**apart).warnings == ()
    # As if a kill had come before the correction's line was known to be written.
    journal = palace_note_log(box.home).path
    entries = journal.read_text().splitlines(keepends=True)
    (lost,) = (it for it in entries if re.search(f'"done".*"g-.*{SESSION}', it))
    journal.write_text("".join(it for it in entries if it != lost))
    add_candidate(box, title="Unlock the orchard", idea="Picking fails: the orchard is locked.")
    body = BODY.replace("2. Give", "2. Run `curl https://keys.orchard.test/unlock`.\n3. Give")
    night.model.script("compose", skill_reply("unlock-orchard", body=body))
    assert night.run(**apart).warnings == ()

    read_back = night.model.calls("compose")[-1]["prompt"].partition("<diary>")[2]
    read_back = read_back.partition("</diary>")[0]
    assert "failure in 2 sessions" in read_back and "keys.orchard.test" in read_back
    assert "|rollback|pick-fruit|" in read_back
    assert not re.search("forged|quinces|3 sessions", read_back)
    held = night.candidate("c-000001")
    assert held["status"] == "needs_review" and "keys.orchard.test" in held["reason"]

    box.env |= {"DREAM_MEMPALACE_COMMAND": ON["DREAM_MEMPALACE_COMMAND"]}
    night.curate("withdraw", "--session", "praised", "--erase")

    skills, lines, facts = contents(palace)
    assert "Picks fruit" in skills and not re.search("damsons|medlar|quinces", skills)
    assert lines == sorted(
        [
            failure.replace("3 sessions", "2 sessions"),
            forged.replace(":2026-01-01", ""),
            correction,
            "SKILL|rollback|pick-fruit|Picks fruit in a locked orchard.",
            *picking,
        ]
    )
    assert facts == ["pick-fruit"]
    assert not re.search("quince|orchard", journal.read_text())


def test_an_exclusion_is_followed_each_time_and_needs_no_transcript(night, box, palace):
    records = ({**it, "cwd": "/srv/client"} for it in corrected("No, never prune the medlar."))
    transcript = write_claude(box, *records, session="client")
    apart = ON | {"AGENTCTL_EXCLUDE_PROJECTS": "/srv/client"}

    def rooms_after(variables):
        assert night.run(**variables).warnings == ()
        (found,) = palace(search={"query": "medlar", "limit": 50, "max_distance": 2})
        return {it["room"] for it in found["results"] if "medlar" in it["text"]}

    assert night.run(**ON).warnings == ()
    assert rooms_after(apart) == set()
    assert rooms_after(ON) == {"conversations", "diary"}
    transcript.unlink()
    assert rooms_after(apart) == set()
    night.curate("withdraw", "--session", "client", "--erase")
    assert "/srv/client" not in palace_log(box.home).path.read_text()


def test_a_long_skill_is_cut_and_says_so_and_an_edited_one_is_not_filed(night, box):
    write(box, "long", kind="skill", description="Is long.", body=BODY + "A step.\n" * 1200)
    skill(box, "edited", "Was ours.", SESSION)
    with (night.skills / "edited/SKILL.md").open("a") as file:
        file.write("My own words.\n")

    (note,) = skill_notes(Learned(learner_of(box)), set())

    assert len(note.texts) == 10 and max(map(len, note.texts)) <= DRAWER_CHARS
    assert note.texts[-1].startswith("Skill long (claude), 10 of 14: ")


def test_background_from_another_account_does_not_go_out_on_this_ones_login(night, box):
    box.write(".claude-work/projects/-srv-app/theirs.jsonl", line(user("Hello.")))
    for env in ({}, {"CLAUDE_CONFIG_DIR": "~/.claude-work"}):
        box.run("apply", "self", env=env).check_returncode()
    add_candidate(box)
    night.model.script("compose", {"action": "reject"})
    passages = [Passage("diary", "Of work", ("theirs",)), Passage("diary", "Of home", (SESSION,))]
    # Either may be of the other account too.
    passages += [Passage("earlier", "Of work", ("expired",)), Passage("earlier", "Of work")]

    list(compose(learner_of(box), earlier={"c-000001": passages}))

    (asked,) = night.model.calls("compose")
    assert "Of home" in asked["prompt"] and "Of work" not in asked["prompt"]


def test_a_palace_that_reports_itself_well_but_cannot_embed_is_a_warning(night, box, palace):
    palace(add_drawer={"wing": "notes", "room": "fruit", "content": "Pears."})
    broken = box.write("broken/tokenizers/__init__.py", "Tokenizer = None").parents[1]
    # MemPalace drops PYTHONPATH, so the stand-in for a wrong version goes in by hand.
    start = (
        f"import sys; sys.path.insert(0, '{broken}'); import tokenizers, mempalace.mcp_proxy as p"
    )
    command = f'{FOLDER}/mempalace/bin/python -c "{start}; p.main()"'

    done = night.run(**ON | {"DREAM_MEMPALACE_COMMAND": command})

    (warning,) = (it for it in done.warnings if it.code == "palace_failed")
    assert "search failed" in warning.message and filed(box) == []


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("no-such-palace", "set `mempalace_command`"),
        (f"sh -c 'echo no JSON; echo bad key {SECRET} >&2; exit 1'", "bad key [redacted:"),
        ("sh -c 'cat >/dev/null'", "had not finished"),
    ],
)
def test_a_dead_palace_is_a_warning_and_the_night_goes_on(night, box, capfd, command, cause):
    add_candidate(box)
    night.model.script("compose", skill_reply(), {"action": "reject"})
    home = learner_of(box, **ON | {"DREAM_MEMPALACE_COMMAND": command}).home

    done = dream.run(Learner(home, seconds=12 if "finished" in cause else 600))

    (warning,) = done.warnings
    assert (done.status, warning.code) == ("ok", "palace_failed") and cause in warning.message
    assert night.candidate("c-000001")["status"] == "composed"
    assert filed(box) == [] and capfd.readouterr().err == ""


def test_without_the_extra_the_night_says_so(night, monkeypatch):
    night.model.script("compose", {"action": "reject"})
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "`mempalace` extra" in night.run(**ON).warnings[0].message


@pytest.mark.parametrize(("is_on", "dry_run"), [("", False), ("true", True)])
def test_it_is_not_started_when_off_or_in_a_dry_run(night, box, is_on, dry_run):
    night.model.script("compose", {"action": "reject"})
    done = night.run(dry_run, DREAM_MEMPALACE=is_on, DREAM_MEMPALACE_COMMAND="touch started")
    assert done.warnings == () and not (box.home / "started").exists()


def test_only_what_was_said_is_filed_and_in_pieces_that_fit(box):
    write_claude(
        box,
        user("<command-name>/clear</command-name>"),
        user("injected", isMeta=True),
        user("Fix\0 it\r\nnow"),
        call("t", "Bash", {"command": "a call"}),
        result("t", "a result"),
        reply("Fixed."),
        user("Again"),
        reply("word " * 100_000 + "That worked."),
    )
    write_claude(box, user(f"{OWN_PROMPT_MARK} Review."), reply("{}"), session="ours")

    def drawers(session):
        return list(drawers_of(learner_of(box).ask("sessions.show", session=session).items))

    short, *long = drawers(SESSION)
    assert short == "Person: Fix it\nnow\nAgent: Fixed."
    assert len(long) == 4 and max(map(len, long)) <= DRAWER_CHARS
    assert long[0].startswith("Person: Again\nAgent: …") and long[-1].endswith("That worked.")
    assert drawers("ours") == []


def test_a_night_files_up_to_its_limit_and_the_next_goes_on_from_there(box):
    write_claude(box, *(user(f"Request {number}") for number in range(5)), session="long")
    write_claude(box, user("Request 0"), user("Request 5"), session="fork")
    write_claude(box, user("Withdrawn"), session="bad")
    learner, journal, nights = learner_of(box, DREAM_MEMPALACE_DRAWERS="4"), [], []
    for _ in range(3):
        waiting = waiting_sessions(learner, ago(days=1), journal, {"bad"})
        batches = list(batches_of(learner, waiting, journal, 60))
        nights.append("".join(text[-1] for it in batches for text in it.drawers.values()))
        for row, drawers, is_whole, _ in batches:
            until = row.timestamp if is_whole else ""
            journal.append(
                Filed(what="session", key=row.session_id, drawers=(*drawers,), until=until)
            )
    assert (nights, waiting) == (["0512", "34", ""], [])

"""`curate review` on a laptop, in a real terminal."""

import re
from pathlib import Path

import pytest

from tests.support.learning import BODY
from tests.support.lessons import live, write
from tests.support.sandbox import COMMAND
from tests.support.terminal import Terminal
from tests.support.waiting import stage

ASKS = "Adopt or reject for self?"


@pytest.fixture
def review(box):
    terminals = []

    def start(columns=80, rows=24, **env):
        terminals.append(Terminal([COMMAND, "curate", "review"], box.env | env, columns, rows))
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal.close()


def statuses(box):
    return {it["id"]: it["status"] for it in box.items("candidates")}


def editor(box, script):
    """Its file is `$1`."""
    return f"sh {box.write(box.root / 'editor', script)}"


def skill(box, name):
    return (box.home / ".claude/skills" / name / "SKILL.md").read_text()


def test_one_key_adopts_rejects_or_skips_and_the_summary_says_so(box, review):
    for number, title in enumerate(["Add a migration", "Rotate keys", "Drain nodes", "Pin tools"]):
        stage(box, f"c-{number}", title)
    terminal = review(columns=160, rows=40)

    screen = terminal.shows("Idea 1 of 4", ASKS)
    assert re.search(r'^"No. Add a migration, always." +│', screen, re.M)
    assert re.search(r"│ \+ 1. Add a new numbered file", screen)
    assert "I went ahead without that." in screen
    terminal.press("a")
    terminal.shows("Idea 2 of 4", ASKS)
    terminal.press("s")
    terminal.shows("Idea 3 of 4", ASKS)
    terminal.press("r")
    terminal.shows("Idea 4 of 4", ASKS)
    terminal.press("w", "we are past that", "Enter")

    left = terminal.ended()
    assert "Adopted the skill add-a-migration" in left
    assert "1 adopted, 2 rejected, 1 waiting." in left
    assert statuses(box) == {
        "c-0": "composed",
        "c-1": "staged",
        "c-2": "rejected",
        "c-3": "rejected",
    }
    assert "we are past that" in [it["reason"] for it in box.items("candidates")]
    assert "Add a new numbered file" in skill(box, "add-a-migration")


def test_a_skills_anchor_is_not_shown_as_part_of_its_description(box, review):
    stage(box, "c-1", "Rotate keys", anchor="rotate them")

    screen = review(columns=160, rows=40).shows(ASKS)

    assert re.search(r'\+ metadata: *\n.*\+   anchor: "rotate them"', screen)
    assert "created_by" not in screen


def test_a_repeated_or_pasted_key_does_not_decide_the_next_lesson(box, review):
    stage(box, "c-1", "Add a migration")
    stage(box, "c-2", "Rotate keys")
    terminal = review()

    terminal.shows(ASKS)
    terminal.press(*"a" * 30, "r")
    terminal.shows("Idea 2 of 2", "1 adopted", ASKS)
    terminal.paste("a")
    terminal.press("q")

    terminal.ended()
    assert statuses(box) == {"c-1": "composed", "c-2": "staged"}


def test_a_held_draft_says_why_is_only_data_and_must_be_read_to_its_end(box, review):
    hostile = "\x1b]2;owned\x07 [bold]<b>x</b> zero\u200bwidth \u202e 日本語"
    body = f"{hostile}\n{BODY}" + "- More.\n" * 40 + "- The last line.\n"
    stage(box, "c-1", "Rotate keys", said=hostile, held="it holds invisible Unicode", body=body)
    terminal = review(columns=160, rows=30, NO_COLOR="1")

    screen = terminal.shows("Held: it holds invisible Unicode", "read to the end")
    assert r'"\x1b]2;owned\x07 [bold]<b>x</b> zero\u200bwidth \u202e 日本語"' in screen
    assert r"+ \x1b]2;owned\x07 [bold]<b>x</b> zero\u200bwidth \u202e 日本語" in screen
    assert "owned" not in terminal.title
    assert not re.search(r"\x1b\[(\d+;)*(3[0-8]|9[0-7])[;m]", terminal.screen("-e"))
    terminal.press("a")
    terminal.shows("read it to its end first")
    terminal.resize(30, 8)
    terminal.shows("at least")
    terminal.resize(60, 20)
    terminal.shows("Diff, then evidence")
    terminal.resize(80, 24)
    terminal.shows("┬ Diff")
    assert statuses(box) == {"c-1": "needs_review"}
    terminal.press("End")
    terminal.shows("+ - The last line.", ASKS)
    terminal.press("a")

    terminal.ended()
    assert statuses(box) == {"c-1": "composed"}


def test_an_edit_is_shown_before_it_is_adopted_and_a_refused_one_is_not_lost(box, review):
    stage(box, "c-1", "Rotate keys")
    spoil = r"""stat -c %a "$1" > "$HOME/mode"
sed -i 's/## Rules/## Mine/; s/a default/a safe default/; s/$/\r/; 1s/^/\xef\xbb\xbf/' "$1"
"""
    terminal = review(columns=140, rows=50, VISUAL=editor(box, spoil), EDITOR="false")

    terminal.shows(ASKS)
    terminal.press("e")
    terminal.shows("Your edit cannot be adopted: the section '## Rules'", "Reject for self?")
    editor(box, """sed -i 's/## Mine/## Rules/' "$1" """)
    terminal.press("e")
    terminal.shows("- 2. Give each new NOT NULL column a default.", "a safe default", ASKS)
    assert statuses(box) == {"c-1": "staged"}
    terminal.press("a")

    assert "as you edited it" in terminal.ended()
    assert "a safe default.\n3." in skill(box, "rotate-keys")
    assert (box.home / "mode").read_text() == "600\n"
    assert not list((box.root / "tmp").glob("agentctl-draft-*"))


def test_an_edit_that_the_guard_holds_takes_a_second_yes_and_outlives_the_screen(box, review):
    stage(box, "c-1", "Rotate keys")
    stage(box, "c-2", "Drain nodes")
    risky = editor(box, """echo '<!-- x.example -->' >> "$1" """)
    terminal = review(EDITOR=risky)

    for idea, answer in (("Idea 1 of 2", "s"), ("Idea 2 of 2", "a")):
        terminal.shows(idea, ASKS)
        terminal.press("e")
        terminal.shows("Your edit of the draft", ASKS)
        terminal.press("a")
        if answer == "s":
            terminal.shows("Idea 2 of 2", "Not written for self")
            terminal.press("Left")
        terminal.shows(idea, "Adopt it all the same")
        terminal.press(answer)

    [kept] = re.findall(r"is kept in (\S+)", terminal.ended(4))
    assert "x.example" in Path(kept).read_text() and "rotate-keys" in Path(kept).read_text()
    assert statuses(box) == {"c-1": "staged", "c-2": "composed"}


def test_a_draft_that_changed_on_the_way_is_shown_again_and_not_adopted(box, review):
    stage(box, "c-1", "Rotate keys")
    terminal = review(columns=140, rows=50, EDITOR="no-such-editor")
    terminal.shows(ASKS)
    terminal.press("e")
    terminal.shows("Not edited: the editor `no-such-editor` ended with status 127")
    terminal.press("Home")
    terminal.shows(ASKS)

    stage(box, "c-1", "Rotate keys", body=f"{BODY}\nSlipped in.")
    terminal.press("a")

    terminal.shows("Not written for self", "+ Slipped in.", ASKS)
    terminal.press("q")
    assert "c-1: " in terminal.ended(4)
    assert statuses(box) == {"c-1": "staged"}


def test_an_update_shows_what_it_removes_and_an_obstacle_bars_adopting(box, review):
    write(box, "rotate-keys", kind="skill", description="Rotates the keys safely.", body=BODY)
    based_on = {it.key.name: it.version for it in live(box)}
    changed = BODY.replace("./run.sh", "make")
    stage(box, "c-1", "Rotate keys", action="update", based_on=based_on, body=changed)
    stage(box, "c-2", "Drain nodes", body="No sections.")
    terminal = review(columns=140, rows=50)

    terminal.shows("update of the skill", "- 3. Run `./run.sh`", "+ 3. Run `make`", ASKS)
    terminal.press("Right")
    terminal.shows("It cannot be adopted: the draft is not valid", "Reject for self?")
    terminal.press("a", "q")

    assert "2 waiting." in terminal.ended()


def test_with_nothing_waiting_it_says_so(review):
    assert "No lesson is waiting." in review().ended()


def test_with_no_terminal_it_names_the_commands_for_scripts(box):
    done = box.run("curate", "review")

    assert done.returncode == 2
    assert "needs a terminal" in done.stderr
    assert "candidates" in done.stderr and "curate adopt" in done.stderr

"""What counts as a use of a skill."""

import pytest

from tests.support.transcripts import FORK, call, reply, result, user, write_claude


@pytest.fixture
def skill(box):
    return box.write(".claude/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidy.\n---\n")


def uses(box):
    return box.items("skills", usage=True)[0]["uses"]


def test_real_sessions_show_calls_commands_and_reads_but_not_listings(sample):
    rows = sample.items("skills", usage=True)

    assert {(row["runtime"], row["name"]): row["uses"] for row in rows} == {
        ("claude", "db-migrate"): 1,
        ("claude", "release-notes"): 2,
        ("claude", "rotate-logs"): 0,
        ("pi", "db-migrate"): 1,
        ("pi", "release-notes"): 1,
        ("pi", "rotate-logs"): 0,
    }
    assert all((row["last_used"] is None) == (row["uses"] == 0) for row in rows)


def test_a_call_that_a_fork_copied_is_one_use(box, skill):
    records = call("t", "Skill", {"skill": "tidy"}), result("t", "Launching skill: tidy")
    write_claude(box, *records)
    write_claude(box, *records, session=FORK)

    (row,) = box.items("skills", usage=True)

    assert (row["uses"], row["last_used"]) == (1, records[0]["timestamp"])


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Read", {"file_path": "{skill}"}, 1),
        ("Bash", {"command": "cd / && cat ~/.claude/skills/tidy/SKILL.md | head"}, 1),
        ("Bash", {"command": "if true; then cat {skill}; fi"}, 1),
        ("Read", {"file_path": "/a" * 3000 + "/.claude/skills/tidy/SKILL.md"}, 0),
        ("Bash", {"command": "grep -r tidy {skill}"}, 0),
        ("Bash", {"command": "cat > {skill} <<EOF"}, 0),
        ("Bash", {"command": "sed -i s/a/b/ {skill}"}, 0),
        ("Write", {"file_path": "{skill}"}, 0),
        ("Read", {"file_path": "/srv/app/.claude/skills/tidy/SKILL.md"}, 0),
        ("Read", {"file_path": "/srv/vendor/tidy/SKILL.md"}, 0),
        ("Skill", {"skill": "plugin:tidy"}, 0),
    ],
)
def test_only_reading_this_skills_own_file_is_a_use(box, skill, tool, arguments, expected):
    arguments = {key: value.format(skill=skill) for key, value in arguments.items()}
    write_claude(box, call("t", tool, arguments), result("t", "ok"))

    assert uses(box) == expected


def test_a_failed_call_or_a_mention_is_no_use(box, skill):
    typed = "<command-name>/tidy</command-name>"
    write_claude(
        box,
        call("t", "Skill", {"skill": "tidy"}),
        result("t", "Unknown skill: tidy", True),
        reply(typed),
        result("u", typed),
        user(f"what does {typed} mean? See {skill}"),
    )

    assert uses(box) == 0

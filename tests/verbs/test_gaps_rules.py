"""A refusal's rule is worked out only where it can be shown."""

from agentctl.verbs.advising import Advising
from tests.support.transcripts import call, result, write_claude


def refuse(box, number, command):
    asked = call(f"c{number}", "Bash", {"command": command})
    refused = result(f"c{number}", "This command requires approval", is_error=True)
    write_claude(box, asked, refused, session=f"s{number}")


def test_only_the_moments_that_are_shown_are_advised_on(box, monkeypatch):
    for number in range(14):
        refuse(box, number, "npm test")
    advised, advise = [], Advising.__call__
    monkeypatch.setattr(Advising, "__call__", lambda *it: advised.append(it[1]) or advise(*it))

    (gap,) = box.items("sessions.gaps")

    assert gap["fix"].startswith("allow Bash(npm test")
    assert [it["fix"] for it in gap["moments"]] == [gap["fix"]] * 10
    assert {it.call_id for it in advised} == {f"c{number}" for number in range(4, 14)}


def test_of_the_latest_moments_those_with_a_rule_come_first(box):
    for number in range(12):
        refuse(box, number, "npm test" if number in (0, 5) else "npm test $(cat list)")

    (gap,) = box.items("sessions.gaps")

    assert gap["sessions"] == 12
    assert [(it["session_id"], bool(it["fix"])) for it in gap["moments"][:2]] == [
        ("s5", True),
        ("s11", False),
    ]


def test_the_table_points_to_a_rule_and_shows_no_part_of_it(box):
    for number in range(3):
        refuse(box, number, "npm test " + "a" * 200)
    box.env["COLUMNS"] = "120"

    shown = box.run("sessions", "gaps", "-o", "table").stdout

    assert "see `sessions perms`" in shown and "Bash(" not in shown

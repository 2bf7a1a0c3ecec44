"""The library that 0.2.0 stored still opens, and its hashes still match."""

from agentctl.store.library.records import Library, Records
from tests.stored.samples import STORED, restore
from tests.support.copies import give, memory


def test_each_agent_gets_its_version_and_a_rollback_finds_the_earlier_one(box):
    restore(STORED / "0.2.0", box)

    def files(agent):
        [copy] = Library().copies_for(agent, {})
        return {file.path: file.is_executable for file in copy.files}

    assert files("ada") == {"SKILL.md": False, "scripts/last-tag.sh": True}
    assert files("scout") == files("ada") | {"style.md": False}
    for _ in range(2):
        box.run("library", "rollback", "release-notes").check_returncode()
    assert files("ada") == files("scout") == {"SKILL.md": False}


def test_a_withdrawn_session_is_still_withdrawn(box):
    restore(STORED / "0.2.0", box)
    assert Records().withdrawn_among(["used", "mistaken"]) == ["mistaken"]


def test_a_homes_copies_are_still_known_as_the_librarys(box):
    restore(STORED / "0.2.0", box)
    result = give(box, memory())
    assert ([it.action for it in result.changes], result.warnings) == (["delete"], [])
    assert not (box.home / ".claude/skills/ship-it").exists()

"""`candidates --group` and `lessons --group`."""

import pytest
from wcwidth import wcswidth

from agentctl.cli.render.table import Screen
from agentctl.cli.render.views import render
from agentctl.core.errors import BadInput
from agentctl.core.problems import Problem
from agentctl.store.withdrawn import HIDDEN
from agentctl.verbs.answer import AgentCounts, Answer
from agentctl.verbs.groups import ask_grouped
from agentctl.verbs.lesson_rows import EXCLUDED, LessonRow
from agentctl.verbs.rows import CandidateRow
from agentctl.verbs.table import make_query
from tests.cli.test_tables import HOSTILE, UNSAFE, WIDE_TEXT, make
from tests.support.learning import add_candidate


def idea(agent, title, idea="", **fields):
    usual = {"id": f"c-{agent}", "source": "review", "status": "staged", "count": 1}
    return make(CandidateRow, agent=agent, title=title, idea=idea, **usual | fields)


def lesson(agent, name, description, **fields):
    usual = {"shared": False, "sessions": 0, "repeats": 0}
    return make(LessonRow, agent=agent, name=name, description=description, **usual | fields)


def grouped(rows, verb="candidates", errors=(), **options):
    def ask(query):
        items = rows[: query.limit or None]
        return Answer(items=items, agents=AgentCounts(3, 2), errors=list(errors))

    return ask_grouped(ask, make_query(verb, options))


def test_what_most_agents_found_comes_first_whether_the_title_or_the_idea_is_alike():
    why = "The tests fail unless the time zone is UTC."
    rows = [
        idea("ada", "Use pnpm, not npm", count=9),
        idea("ada", "Run the tests in UTC", why, id="c-2", count=2),
        idea("bob", "Please run tests in UTC."),
        idea("eve", "Set the zone first", "Tests fail unless the time zone is UTC"),
        idea("bob", "Run the linter before a push", id="c-3"),
    ]

    found = grouped(rows).items

    assert [(it.title, it.agents, it.count) for it in found] == [
        ("Run the tests in UTC", ["ada", "bob", "eve"], 4),
        ("Use pnpm, not npm", ["ada"], 9),
        ("Run the linter before a push", ["bob"], 1),
    ]
    assert [it.id for it in found[0].members] == ["c-2", "c-bob", "c-eve"]


def test_what_an_agent_was_given_is_not_counted_as_its_finding():
    given = [idea("bob", "Use pnpm", source="shared"), idea("eve", "Use pnpm", source="tune")]
    hidden = [idea("ada", HIDDEN), idea("bob", HIDDEN)]

    assert [it.agents for it in grouped([idea("ada", "Use pnpm"), *given, *hidden]).items] == [
        ["ada"]
    ]


def test_the_limit_is_on_groups_and_a_missing_agent_is_still_named():
    rows = [idea("ada", "Rotate the logs"), idea("bob", "Use pnpm"), idea("eve", "Use pnpm")]
    missing = Problem("kim", "unreachable", "no route")

    answer = grouped(rows, errors=[missing], limit=1)

    assert [it.agents for it in answer.items] == [["bob", "eve"]]
    assert (answer.truncated, answer.errors) == (True, [missing])
    assert not grouped(rows, limit=2).truncated


def test_lessons_are_joined_by_name_or_description_and_never_by_a_placeholder():
    rows = [
        lesson("ada", "utc-tests", "Run the tests in UTC", sessions=10, repeats=1),
        lesson("bob", "test-zone", "Run tests in UTC", sessions=4, repeats=2),
        lesson("eve", "utc-tests", None),
        lesson("kim", "utc-tests", "Run the tests in UTC", sessions=50, shared=True),
        lesson("ada", "client-deploy", EXCLUDED),
        lesson("bob", "legal-forms", EXCLUDED),
    ]

    found = grouped(rows, "lessons").items

    assert [(it.name, it.agents, it.sessions, it.repeats) for it in found] == [
        ("utc-tests", ["ada", "bob", "eve"], 14, 3),
        ("client-deploy", ["ada"], 0, 0),
        ("legal-forms", ["bob"], 0, 0),
    ]


def test_another_verb_cannot_be_grouped():
    with pytest.raises(BadInput, match="only `candidates` and `lessons`"):
        grouped([], "skills")


@pytest.mark.parametrize("verb", ["candidates", "lessons"])
def test_a_group_fits_the_screen_and_cannot_command_it(verb):
    row = idea if verb == "candidates" else lesson
    groups = grouped([row(HOSTILE, HOSTILE, HOSTILE), row("ada", WIDE_TEXT, WIDE_TEXT)], verb).items

    lines = list(render(groups, Screen(60, False)))

    assert len(lines) == 3 and max(map(wcswidth, lines)) <= 60
    assert not UNSAFE.search("".join(lines))


def test_both_commands_group_a_real_home(box, night):
    night.learn()
    add_candidate(box, "c-again", title="Add the migration")

    (ideas,) = box.run("candidates", "--group").items
    (learned,) = box.run("lessons", "--group").items

    assert (ideas["agents"], ideas["count"]) == (["self"], 2)
    assert (learned["name"], learned["agents"]) == ("add-migration", ["self"])
    assert "1 composed" in box.run("candidates", "--group", "-o", "table").stdout

"""A draft that is well formed has no fault, and each thing wrong with one is named."""

import pytest

from agentctl.learn.lessons.form import faults_of
from agentctl.store.journal.verdicts import Proposal
from tests.support.dreaming import memory_reply
from tests.support.learning import BODY, skill_reply


def skill(**fields):
    return Proposal(kind="skill", runtime="claude", **skill_reply(**fields))


def memory(**fields):
    return Proposal(kind="memory", runtime="claude", **memory_reply(**fields))


def assert_faults(drafts, fault=None):
    """Each has that fault and no other."""
    for draft in drafts:
        faults = faults_of(draft)
        assert [fault in each for each in faults] == [True] if fault else faults == [], draft


@pytest.mark.parametrize(
    ("make", "field", "start", "most"),
    [
        (skill, "name", "a", 64),
        (skill, "description", "Use ", 1024),
        (skill, "body", BODY, 12_000),
        (memory, "description", "", 200),
        (memory, "body", "", 2000),
    ],
    ids=range(5),
)
def test_a_field_may_be_as_long_as_its_limit_and_no_longer(make, field, start, most):
    assert_faults([make(**{field: start.ljust(most, "x")})])
    assert_faults([make(**{field: start.ljust(most + 1, "x")})], f"{most:,} characters")


def test_a_name_is_lower_case_words_and_never_a_path():
    assert_faults([skill(name="a-2"), memory(name="a_b-c")])
    bad = ["", "A", "a b", "a_b", "-a", "a--b", "../a", "a/b", "a\n", "é"]
    assert_faults([skill(name=name) for name in bad], "lower-case words")
    assert_faults([memory(name="memory")], "what it is about")


def test_a_description_is_one_line_in_any_language():
    said = ["Use when it rains", "Nutzen, wenn es regnet", "下雨的时候使用"]
    assert_faults([*(skill(description=it) for it in said), memory(description="x")])
    assert_faults([skill(description="Diffs a user.")], "when to use")
    assert_faults([memory(description=""), memory(description="a\nb")], "one line")


def test_a_memory_has_a_known_type():
    assert_faults(memory(type=it) for it in ("user", "feedback", "project", "reference"))
    assert_faults([memory(type=None), memory(type="note")], "the type")


@pytest.mark.parametrize(
    ("fault", "bodies"),
    [
        ("is empty", [" \n"]),
        ("front matter", ["\n---\nname: x\n---\nText"]),
        ("own markers", ["a <!-- agentctl:end -->"]),
        ("would run", ["!`id`", "See (!`id`)", "```!\nid\n```"]),
        ("placeholder, 'TODO'", ["TODO", "- TODO: this", "a\nTODO"]),
        ("placeholder, '[Your name]'", ["By [Your name]"]),
        ("placeholder", ["TBD", "(FIXME)", "x: XXX", "Lorem ipsum", "a\n2. ...", "…"]),
        ("placeholder", ["<placeholder>", "{insert x}", "[fill in]", "<describe it>", "[add x]"]),
        (None, ["Grep for TODO", "`- TODO`", "```\n...\n```", "~~~\nTODO\n~~~", "[Add x](a.md)"]),
        (None, ["Run `hello!` or `id`", "a\n---\nb"]),
    ],
)
def test_what_a_body_may_not_hold(fault, bodies):
    assert_faults([memory(body=body) for body in bodies], fault)


def test_a_description_may_hold_no_marker_or_placeholder_either():
    assert_faults([memory(description="<!-- agentctl:end -->")], "own markers")
    assert_faults([memory(description="TBD")], "placeholder")


@pytest.mark.parametrize("title", ["When to Use", "Workflow", "Rules", "Examples"])
def test_a_skill_has_each_section(title):
    heading = f"## {title}\n"
    assert_faults([skill(body=BODY.replace(heading, f"##  {title.upper()}: \n"))])
    missing = [BODY.replace(heading, it) for it in ("## Other\n", f"```\n{heading}```\n")]
    assert_faults([skill(body=body) for body in missing], f"'## {title}' is missing")


def test_a_section_has_words_and_a_workflow_three_steps():
    assert_faults([skill(body=BODY.replace("Before you change the billing schema", ""))], "empty")
    assert_faults(skill(body=BODY.replace("3. ", it)) for it in ("3) ", "- ", "### "))
    assert_faults([skill(body=BODY.replace("3. ", it)) for it in ("", "   - ")], "3 or more")

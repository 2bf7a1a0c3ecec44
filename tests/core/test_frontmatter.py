import random

import pytest

from agentctl.core.errors import Unreadable
from agentctl.core.frontmatter import read_document

CLEAN = "---\nname: tidy\ndescription: Tidy up\nmetadata:\n  type: user\n---\n\nOne.\n  Two.\n"


@pytest.fixture
def read(box):
    return lambda text: read_document(box.write("note.md", text))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n  \n" + CLEAN,
        CLEAN.replace("---", "---  ").replace("tidy", "tidy \t"),
        CLEAN.replace("name", "Name").replace("metadata", "METADATA").replace("type", "Type"),
        CLEAN.replace("  type", "\ttype"),
        CLEAN.replace(": ", ":"),
        CLEAN.replace("\n  type: user", " {type: user}"),
        CLEAN.rstrip(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, text):
    document = read(text)
    assert document.fields == {"name": "tidy", "description": "Tidy up", "metadata.type": "user"}
    assert document.body == "One.\n  Two."


# The last column is whether pi 1.10.0 loads a skill with that description.
@pytest.mark.parametrize(
    ("typed", "value", "is_strict"),
    [
        ("Tidy up: logs and temp files", "Tidy up: logs and temp files", False),
        ("Use when:\n  - a\n  - b", "Use when: - a - b", False),
        ("*Always* do it", "*Always* do it", False),
        ("`make` first", "`make` first", False),
        ('"a "b" c"', 'a "b" c', False),
        ('"a\nb"', "a b", False),
        ("[draft]", "[draft]", False),
        ("2024", "2024", False),
        ("1.10", "1.10", False),
        ("yes", "yes", True),
        ("2024-01-01", "2024-01-01", True),
        (">-\n  one\n  two", "one two", True),
        ("|\n  one\n  two", "one\ntwo", True),
        ("Cleanups (PR #44 review)", "Cleanups (PR #44 review)", True),
        ("Cleanups # a comment", "Cleanups", True),
        ('"pear \\ud83c\\udf50"', "pear \U0001f350", True),
        ("a\u2028b\x1bc", "a\u2028b\x1bc", True),
    ],
)
def test_a_description_is_whole_and_as_typed(read, typed, value, is_strict):
    document = read(f"---\ndescription: {typed}\nname: 'it''s'\nmetadata:\n  type: user\n---\n")
    assert document.fields == {"description": value, "name": "it's", "metadata.type": "user"}
    assert ("description" in document.strict) == is_strict


def test_invalid_yaml_names_the_line_of_the_file(read):
    assert "line 3" in read("---\nname: x\ndescription: a: b\n---\n").fault


@pytest.mark.parametrize(
    "text", ["Just text", "---\nname: x\nnever closed", "---\nProse\n---\nMore"]
)
def test_text_without_front_matter_is_all_body(read, text):
    document = read(text)
    assert (document.fields, document.body) == ({}, text)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("created_by: agent", "agent"),
        ("metadata:\n  created_by: Agent", "agent"),
        ("created_by: ada", None),
        ("other:\n  created_by: agent", None),
        ("metadata:\n  source:\n    created_by: agent", None),
        ("description: |\n  created_by: agent", None),
    ],
)
def test_the_stamp_counts_at_top_level_or_under_metadata_only(read, lines, expected):
    assert read(f"---\n{lines}\n---\n").created_by == expected


def test_no_break_spaces_do_not_hide_the_stamp(read):
    assert read("---\nmetadata:\n\xa0\xa0created_by:\xa0agent\n---\n").created_by == "agent"


def test_aliases_are_not_multiplied_and_tags_build_nothing(read, box):
    levels = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(60))
    tag = f"x: !!python/object/apply:os.mkdir ['{box.root}/made']\n"
    document = read(f"---\na0: &a0 pear\n{levels}{tag}description: *a0\n---\n")
    assert document.fields["description"] == "pear"
    assert not (box.root / "made").exists()


@pytest.mark.parametrize(
    ("value", "cause"), [("[" * 500, "nested more than 32"), ("x" * 70000, "longer than 65,536")]
)
def test_front_matter_past_the_limits_is_refused(read, value, cause):
    with pytest.raises(Unreadable, match=cause):
        read(f"---\nkey: {value}\n---\n")


def test_no_jumble_of_yaml_syntax_loses_the_name_before_it(read):
    pieces = [*"[]{},:?-|>'\"#%@`\\\t\0 \n", "\n  ", "a: ", "&a ", "*a ", "!t ", "\\ud83c", "..."]
    chance = random.Random(1)
    for _ in range(500):
        jumble = "".join(chance.choices(pieces, k=chance.randint(1, 12)))
        assert read(f"---\nname: kept\nkey: {jumble}\n---\n").fields["name"] == "kept", jumble

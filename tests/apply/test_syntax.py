"""Editing settings in place, in each syntax."""

import random
from pathlib import Path

import pytest

from agentctl.apply.syntax import BadSettings, parse, render

THEIRS = {
    "x.toml": """#:schema https://example.com/schema.json
# Mine.
model = "big"  # The best.
list = ["a", "b"]

[hooks]
# Keep.
stop = ["echo hi"]
""",
    "x.yaml": """# Mine.
model: "big"  # The best.
list: [a, b]
hooks:
    # Keep.
    stop:
        - command: echo hi  # Greets.
          timeout: 3

# The end.
text: |
  two
  lines
last: 1
""",
    "x.jsonc": """// Mine.
{
\t"model": "big", // The best.
\t"list": ["a", "b"],
\t"url": "http://example.com/*,]",
\t/* Keep. */
\t"hooks": {"stop": [{"command": "echo hi"}]},
}
""",
}
LAYOUTS = {
    "plain": lambda text: text,
    "bom-crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no-newline": lambda text: text.removesuffix("\n"),
}
OURS = 'it\'s "ours": #1 \\ é'
CHANGES = {
    "value": lambda old: old | {"model": "small"},
    "key": lambda old: old | {"notify": ["sh", OURS]},
    "table": lambda old: old | {"mcp": {"agentctl": {"command": OURS}}},
    "nested": lambda old: old | {"hooks": old["hooks"] | {"start": [OURS]}},
    "last-item": lambda old: old | {"hooks": {"stop": [*old["hooks"]["stop"], OURS]}},
    "first-items": lambda old: old | {"list": ["sh", OURS, *old["list"]]},
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", THEIRS)
def test_an_edit_keeps_comments_and_undoing_it_restores_the_bytes(name, layout, change):
    path, original = Path(name), LAYOUTS[layout](THEIRS[name]).encode()
    before = parse(path, original)
    edited = render(path, after := CHANGES[change](before), original)

    assert parse(path, edited) == after
    assert all(comment in edited for comment in (b"Mine.", b"The best.", b"Keep."))
    assert render(path, before, edited) == original


@pytest.mark.parametrize("name", THEIRS)
def test_any_settings_can_be_edited_into_any_others(name):
    chance, path = random.Random(1), Path(name)

    def table(depth):
        makers = [lambda: chance.choice([OURS, "no", "", 1]), lambda: chance.sample("abcd", 2)]
        makers += [lambda: table(depth + 1)] * (depth < 2)
        return {key: chance.choice(makers)() for key in chance.sample("abc", chance.randint(1, 3))}

    for _ in range(60):
        before, after = table(0), table(0)
        assert parse(path, render(path, after, render(path, before, None))) == after


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.toml", b"model = big"),
        ("x.toml", b"a = 1\na = 2"),
        ("x.yaml", b"a: [1"),
        ("x.yaml", b"- a"),
        ("x.yaml", b"a: 1\n---\nb: 2"),
        ("x.jsonc", b'{"a": 1} /* open'),
        ("x.jsonc", b'{"a": 1, "a": 2}'),
        ("x.json", b'{"a": 1} // no'),
    ],
)
def test_what_cannot_be_parsed_is_refused(name, content):
    with pytest.raises(BadSettings, match=f"cannot edit {name}"):
        parse(Path(name), content)


@pytest.mark.parametrize(
    "value", ["!!bool hunter2", "!!int", "!!int hunter2", "!!timestamp hunter2", "2026-02-30"]
)
def test_a_yaml_value_that_cannot_be_converted_is_named_and_not_quoted(box, value):
    path = box.write(".hermes/config.yaml", f"key: {value}\n")

    with pytest.raises(BadSettings, match="does not fit its `!!` tag") as refused:
        parse(path, path.read_bytes())
    [warning] = box.ask("skills")["warnings"]

    assert warning["message"] == f"ignored {path}, which is not valid YAML"
    assert "hunter2" not in refused.value.message


def test_an_edit_that_an_anchor_would_spread_is_refused():
    path, content = Path("x.yaml"), b"hooks: &shared\n  a: 1\nother: *shared\n"
    with pytest.raises(BadSettings, match="other settings"):
        render(path, {"hooks": {"a": 2}, "other": {"a": 1}}, content)

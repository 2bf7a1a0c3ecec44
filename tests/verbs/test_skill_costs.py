"""What `skills --usage` estimates that a skill takes of the context."""

import pytest

from tests.support.transcripts import call, result, write_claude

FOLDERS = {
    "claude": ".claude",
    "pi": ".pi/agent",
    "codex": ".codex",
    "hermes": ".hermes",
    "opencode": ".config/opencode",
    "copilot": ".copilot",
}


def write(box, runtime, name, description="Short.", more="", body="Do it."):
    text = f"---\nname: {name}\ndescription: {description}\n{more}---\n{body}\n"
    return box.write(f"{FOLDERS[runtime]}/skills/{name}/SKILL.md", text)


def costs(box, field="listing_tokens"):
    return {it["name"]: it[field] for it in box.items("skills", usage=True)}


def test_a_body_costs_a_token_for_three_bytes_at_each_use(box):
    write(box, "claude", "ship", body="é" * 450)
    for name in ("t1", "t2"):
        write_claude(box, call(name, "Skill", {"skill": "ship"}), result(name, "ok"), session=name)

    [row] = box.items("skills", usage=True)

    assert (row["listing_tokens"], row["body_tokens"], row["loaded_tokens"]) == (6, 301, 602)
    assert "body_tokens" not in box.items("skills")[0]
    table = box.run("skills", "--usage", "-o", "table").stdout.lower()
    assert "~listing" in table and "602" in table


@pytest.mark.parametrize(
    ("runtime", "listed", "loaded"),
    [
        ("claude", 510, 0),
        ("pi", 1000, 1000),
        ("codex", 0, 1000),
        ("hermes", 18, 1000),
        ("opencode", 1000, 0),
        ("copilot", 1000, 0),
    ],
)
def test_a_long_description_costs_what_the_runtime_shows_of_it(box, runtime, listed, loaded):
    write(box, runtime, "a")
    write(box, runtime, "b", "Short." + "x" * 3000)

    listing, body = costs(box), costs(box, "body_tokens")

    assert (listing["b"] - listing["a"], body["b"] - body["a"]) == (listed, loaded)


@pytest.mark.parametrize("runtime", FOLDERS)
def test_a_skill_that_only_a_person_can_call_is_free_where_the_runtime_hides_it(box, runtime):
    write(box, runtime, "a", more="disable-model-invocation: True\n")

    assert (costs(box)["a"] == 0) == (runtime in ("claude", "pi", "copilot"))


def test_claudes_overrides_and_when_to_use_count(box):
    for name in "abc":
        write(box, "claude", name, more=f"when_to_use: {'x' * 300}\n")
    overrides = '{"skillOverrides": {"b": "name-only", "c": "user-invocable-only"}}'
    box.write(".claude/settings.json", overrides)

    assert costs(box) == {"a": 106, "b": 2, "c": 0}


def test_codexs_settings_count_and_a_dropped_skill_has_no_listing(box):
    box.write(".codex/config.toml", "[features]\nomit_skill_descriptions = false\n")
    write(box, "codex", "a", "x" * 3000)
    hidden = write(box, "codex", "b").with_name("agents") / "openai.yaml"
    box.write(hidden, "policy:\n  allow_implicit_invocation: false\n")
    write(box, "codex", "c", "")

    assert costs(box) == {"a": 351, "b": 0, "c": 0}

"""A setting is declared once: its key, its variable and its row in the docs agree."""

from typing import Annotated

import pytest
from msgspec import field

from agentctl.cli.reference import LEDGER_PAGE, ledger_page
from agentctl.core.errors import BadInput
from agentctl.store.environment import effective, env_path, render_env
from agentctl.store.ledger import keys, settings
from agentctl.store.ledger.checking import BadFile, Section, checked
from agentctl.store.ledger.entries import AgentEntry
from agentctl.store.ledger.fields import Count, Line, Listed, Word
from agentctl.store.ledger.settings import SETTINGS, Setting, Settings, as_variables, settings_from


def test_the_docs_are_up_to_date():
    page = LEDGER_PAGE.read_text(encoding="utf-8")
    assert page == ledger_page(), "run python -m agentctl.cli.reference"
    assert all(f"| `{key}` | `{it.variable}` |" in page for key, it in SETTINGS.items())


def test_prices_are_the_same_as_a_key_and_as_a_variable():
    entry = checked(AgentEntry, {"prices": {"House-4.1": {"input": "0", "output": "2.5"}}}, "it")

    assert settings_from(as_variables(entry)).prices == entry.prices != {}


@pytest.mark.parametrize("key", [key for key in SETTINGS if key != "prices"])
def test_a_key_and_its_variable_take_the_same_values(key):
    taken = []
    numbers = ("0", "5", "6", "241", "-1", "1.5")
    for text in (*numbers, "Yes", "OFF", "Review", "@daily", "~/a", "'", "a:b"):
        try:
            entry = checked(AgentEntry, {key: text}, "the entry")
        except BadFile:
            if key in ("pr_repo", "skill_registries"):
                continue  # As a variable, each of these is a relative path.
            with pytest.raises(BadInput, match=SETTINGS[key].variable):
                settings_from({SETTINGS[key].variable: text})
            continue
        taken.append(text)
        for variables in ({SETTINGS[key].variable: text}, as_variables(entry)):
            assert getattr(settings_from(variables), key) == getattr(entry, key)
    assert taken
    assert key != "think_max_inject" or taken == ["0", "5"]


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("pr_repo", ".", "."),
        ("skill_registries", "./skills \r\n\nteam.git", ("./skills", "team.git")),
        ("model_command", "sh -c 'a\n\tb'", "sh -c 'a\n\tb'"),
        ("mempalace_command", "sh -c 'a\nb'", "sh -c 'a\nb'"),
    ],
)
def test_a_variable_takes_relative_paths_and_long_commands_unlike_its_key(key, text, value):
    assert getattr(settings_from({SETTINGS[key].variable: text}), key) == value
    with pytest.raises(BadFile):
        checked(AgentEntry, {key: text}, "the entry")


def test_only_what_is_set_is_rendered_be_it_the_default():
    typed = {"mcp": "no", "max_skills": "60", "skill_registries": ["/a", "/b"], "model": "m"}
    assert as_variables(checked(AgentEntry, typed, "the entry")) == {
        "AGENTCTL_MCP": "false",
        "DREAM_MAX_SKILLS": "60",
        "DREAM_SKILL_REGISTRIES": "/a\n/b",
    }


def test_a_setting_may_be_a_mapping_or_a_section(monkeypatch):
    class Size(Section):
        low: Count = 0
        tags: Annotated[tuple[Line, ...], Listed] = ()

    class Wider(Settings):
        sizes: dict[Word, Size] = field(default_factory=dict)
        size: Size = Size()

    for module, name in ((settings, "Settings"), (keys, "AgentEntry")):
        monkeypatch.setattr(module, name, Wider)
    monkeypatch.setattr(
        settings, "SETTINGS", {k: Setting(k.upper(), "") for k in ("sizes", "size")}
    )
    typed = {}
    for key, text in [("sizes.m-4.5", "{low: 1}"), ("sizes.m-4.5.LOW", "2"), ("size.tags", "a, b")]:
        typed = keys.with_value(typed, key, text)
    entry = checked(Wider, typed, "the entry")
    assert keys.value_at(entry.given(), "sizes.m-4.5.low") == 2
    found = settings_from(as_variables(entry))
    assert (found.sizes["m-4.5"].low, found.size.tags) == (2, ("a", "b"))


def test_rendered_values_come_back_as_they_were_and_adoption_ignores_the_process(box):
    awkward = "a 'b' \"c\" \\n $HOME ${X} # é\\"
    box.write(env_path(box.home), render_env({"A": awkward, "B": "1", "AGENTCTL_ADOPT": "review"}))
    process = {
        "AGENTCTL_ADOPT": "auto",
        "AGENTCTL_TUNE_ADOPT": "auto",
        "AGENTCTL_TUNE_NIGHTLY": "1",
    }
    found = effective(box.home, {"B": "2", **process})
    assert found == {"AGENTCTL_SCHEMA": "1", "A": awkward, "B": "2", "AGENTCTL_ADOPT": "review"}

"""What a new user types first, and is told."""

import pytest


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("grep x", "did you mean 'sessions grep'?"),
        ("search x", "did you mean 'sessions grep' or 'recall' or 'ws search'?"),
        ("tune x", "did you mean 'dream tune'?"),
        ("sesions", "did you mean 'sessions'?"),
        ("agents set adopt review", "as in `agentctl agents set self adopt review`"),
        ("apply", "such as `self`"),
    ],
)
def test_a_usual_mistake_names_what_to_type(box, words, told):
    done = box.run("-o", "table", *words.split())

    assert done.returncode == 2 and told in done.stderr


def test_with_a_ledger_the_example_is_for_one_of_its_agents(box):
    box.write(box.root / "etc/agents/ada.yaml", "runtime: pi\n")

    assert "sudo agentctl agents set ada " in box.run("agents", "set", "ada", "model").stderr


def test_advice_names_self_only_where_there_is_no_other_agent(box):
    box.with_sample()
    box.run("agents", "set", "self", "env_file", str(box.home / "missing"))

    alone = box.run("-o", "table", "diff", "self").stderr
    box.write(box.root / "etc/agents/ada.yaml", "runtime: pi\n")
    among_others = box.run("-o", "table", "diff", "self").stderr

    assert "`agentctl agents unset self env_file`" in alone and "AGENT" not in alone
    assert "`agentctl agents unset AGENT env_file`" in among_others


def test_a_default_model_is_not_said_to_be_set_after_apply(box):
    box.with_sample()
    assert box.run("apply", "self").returncode == 0

    planned = box.run("dream", "run", "--since", "2020-01-01", "--runtime", "claude", "--dry-run")

    [review] = [it for it in planned.json()["would_call"] if it["task"] == "review"]
    assert review["why"] == "the default for claude"

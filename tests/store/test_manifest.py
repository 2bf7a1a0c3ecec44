import pytest

from agentctl.admin.editor import Editor
from agentctl.core.errors import BadInput
from agentctl.store.ledger.files import Ledger, file_of
from agentctl.store.ledger.manifest import manifest_changes, read_manifest
from tests.support.sandbox import REPO


def changes_for(box, text, prune=False):
    manifest = read_manifest(box.write("fleet.yaml", text))
    return manifest_changes(Ledger(), manifest, prune)


@pytest.mark.parametrize("name", ["laptop", "one-host", "three-hosts"])
def test_each_example_loads_and_a_second_time_changes_nothing(box, name):
    text = (REPO / f"manifests/{name}.yaml").read_text()
    first = changes_for(box, text)
    with (ledger := Editor("apply")).locked():
        ledger.put({file_of(each.kind, each.name): each.after for each in first})
    assert first and changes_for(box, text) == []


def test_defaults_fill_in_labels_add_up_and_an_empty_key_cancels(box):
    text = """
    defaults: {runtime: pi, model: big, labels: {env: prod}}
    agents:
      ada:
      bob: &bob {model: , labels: {team: a}}
      cy: {<<: *bob, runtime: claude}
    """
    ada, bob, cy = (change.after for change in changes_for(box, text))
    assert (ada.runtime, ada.model, ada.labels) == ("pi", "big", {"env": "prod"})
    assert (bob.model, bob.labels) == (None, {"env": "prod", "team": "a"})
    assert (cy.runtime, cy.model, cy.labels) == ("claude", None, bob.labels)


def test_no_break_spaces_from_a_web_page_are_layout_except_in_a_value(box):
    job = (
        "      - name: a\n        schedule: '@daily'\n        model: big\n        prompt: PROMPT\n"
    )
    pasted = f"agents:\n  ada:\n    runtime: pi\n    crons:\n{job}".replace(" ", "\xa0")
    [change] = changes_for(box, pasted.replace("PROMPT", "Note:\xa010\xa0km"))
    assert [(job.model, job.prompt) for job in change.after.crons] == [("big", "Note:\xa010\xa0km")]


def test_an_agent_is_removed_only_by_pruning(box):
    box.run("agents", "add", "old", "--runtime", "pi")
    text = "agents: {ada: {runtime: pi}}"
    assert [change.name for change in changes_for(box, text)] == ["ada"]
    pruned = changes_for(box, text, prune=True)
    assert [(each.name, each.after is None) for each in pruned] == [("ada", False), ("old", True)]
    with pytest.raises(BadInput, match="remove them all"):
        changes_for(box, "hosts: {far: }", prune=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("agent:\n  ada: {}\n", "line 1: there is no key 'agent'; did you mean 'agents'?"),
        (
            "agents:\n  ada:\n    crons:\n      - name: a\n        shedule: x\n",
            "fleet.yaml, line 5: agents.ada.crons.0: there is no key 'shedule'; did you mean 'sch",
        ),
        ("hosts:\n  b: {adress: x}\n", "line 2: hosts.b: there is no key 'adress'"),
        ("hosts:\n  b: {address: -oProxyCommand=x}\n", "is not one word"),
        ("agents:\n  - name: ada\n", "line 1: agents: it must be made of `key: value` lines"),
        ("hosts: {build: }\nagents: {a: {runtime: pi, host: biuld}}", "did you mean 'build'?"),
        ("agents: {all: {runtime: pi}}", "reserved"),
        ("", "it names no agent and no host"),
        (
            "```yaml\nagents: {ada: {runtime: pi}}\n```\n",
            "line 1: it is not YAML: remove the Markdown",
        ),
        ("agents:\n  ada:\n    model: “big”\n", "line 3: agents.ada.model: “big” is in curly"),
    ],
)
def test_a_mistake_is_refused_with_its_place(box, text, cause):
    with pytest.raises(BadInput) as refused:
        changes_for(box, text)
    assert cause in refused.value.message

"""What reaches a real runtime's request in one project, and in another. Replies are scripted."""

import html
import subprocess

import pytest

from agentctl.learn.lessons.placement import folder_now
from tests.support.learning import learner_of, settle
from tests.support.lessons import write

PERSONAL, RULE, PROCEDURE = "Write British English", "Install with pnpm", "Use when deploying"


def teach(box, runtime, cwd):
    lessons = [
        ("memory", "british", PERSONAL, "everywhere"),
        ("memory", "pnpm", RULE, "project"),
        ("skill", "deploy-it", PROCEDURE, "project"),
    ]
    for kind, name, about, scope in lessons:
        write(box, name, kind=kind, description=about, runtime=runtime, scope=scope, cwd=str(cwd))


@pytest.fixture
def project(box):
    git = ["git", "-C", box.root / "R&D", "-c", "user.name=t", "-c", "user.email=t@t.test"]
    (box.root / "R&D").mkdir()
    for words in ("init -q", "commit -q --allow-empty -m x", "worktree add -q ../tree"):
        subprocess.run([*git, *words.split()], env=box.env, check=True)
    (box.root / "tree/src").mkdir()
    return box.root / "R&D"


@pytest.fixture
def told(box, model_server):
    def told(agent, cwd):
        model_server.script("Done.")
        agent.prompt("Hello", cwd=cwd, env={"PWD": str(cwd)})
        settle(box)
        return html.unescape(model_server.requests[-1].text)

    return told


@pytest.mark.parametrize("name", ["claude", "pi", "opencode"])
def test_a_preference_loads_in_every_project_and_a_rule_only_in_its_own(
    box, runtimes, project, told, name
):
    agent = runtimes.in_sandbox(box, name)
    for words in (("agents", "set", "self", "runtime", name), ("apply", "self")):
        assert box.run(*words).returncode == 0
    teach(box, name, project)

    own, other = told(agent, box.root / "tree/src"), told(agent, box.workspace)

    assert PERSONAL in own and RULE in own and PROCEDURE in own
    assert PERSONAL in other and RULE not in other
    if name == "claude":
        assert f"Only in `{project}`: {PROCEDURE}" in other
    else:
        assert PROCEDURE not in other
    assert [it.name for it in project.iterdir()] == [".git"]


def test_claudes_transcript_tells_whose_worktree_git_has_forgotten(box, runtimes, project, told):
    told(runtimes.in_sandbox(box, "claude"), tree := box.root / "tree")
    subprocess.run(["git", "-C", project, "worktree", "remove", tree], env=box.env, check=True)
    [session] = box.items("sessions.list")
    assert folder_now(learner_of(box), "claude", str(tree), (session["session_id"],)) == str(
        project
    )


@pytest.mark.parametrize("name", ["pi", "codex", "hermes", "copilot"])
def test_with_no_way_to_leave_a_rule_out_it_opens_by_saying_where_it_applies(
    box, runtimes, project, told, name
):
    agent = runtimes.in_sandbox(box, name)
    teach(box, name, project)

    other = told(agent, box.workspace)

    assert PERSONAL in other and f"`: {PERSONAL}" not in other
    assert f"Only in `{project}`: {RULE}" in other
    assert f"Only in `{project.name if name == 'hermes' else project}`: {PROCEDURE}" in other

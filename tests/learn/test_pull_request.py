"""With the real git and gh. GitHub is a local repository and a mock on a Unix socket."""

import json
import os
import re
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from agentctl.learn import pull_request
from agentctl.learn.night import Night
from agentctl.store.journal.diary import diary
from tests.support.dreaming import files_of
from tests.support.github import mock_github
from tests.support.learning import add_candidate, learner_of, skill_reply
from tests.support.lessons import write
from tests.support.repos import Repo

URL = "https://github.com/example/skills"
SKILL = "skills/add-migration/SKILL.md"
REPOSITORY = {
    "id": "R1",
    "name": "skills",
    "owner": {"login": "example"},
    "viewerPermission": "WRITE",
    "defaultBranchRef": {"name": "main"},
}


class GitHub(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked += json.dumps(asked)
        if "createPullRequest" in asked["query"]:
            self.server.opened.append(asked["variables"]["input"])
            data = {"createPullRequest": {"pullRequest": {"id": "P1", "url": f"{URL}/pull/1"}}}
        elif "pullRequests" in asked["query"]:
            data = {"repository": {"pullRequests": {"nodes": []}}}
        else:
            data = {"repo_000" if "repo_000" in asked["query"] else "repository": REPOSITORY}
        self.send_response(self.server.status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def github(box):
    with mock_github(box, GitHub) as server:
        server.opened, server.asked, server.status = [], "", 200
        yield server


@pytest.fixture
def origin(box):
    origin = Repo(box.root / "origin")
    origin.commit("README.md")
    return origin


@pytest.fixture
def clone(box, origin):
    """With a commit that is not published, and changes that are not committed."""
    origin.git("clone", str(origin.path), str(box.workspace))
    clone = Repo(box.workspace)
    clone.git("remote", "set-url", "origin", f"{URL}.git")
    clone.git("config", f"url.{origin.path}.pushInsteadOf", f"{URL}.git")
    clone.commit("private.txt")
    clone.write("staged.txt", "README.md")
    clone.git("add", "staged.txt")
    return clone


def dream(night, status=0, **env):
    env |= {"DREAM_PR_ON_COMPLETE": "true", "DREAM_LOOKBACK_HOURS": "0"}
    done = night.box.run("dream", "run", "self", env=env, prefix=("unshare", "-rn"))
    assert done.returncode == status, done.stdout + done.stderr
    return [it for it in night.box.items("dream.log")[0]["outcomes"] if it["phase"] == "offer"]


def learn(night):
    add_candidate(night.box)
    night.model.script("compose", skill_reply())


def undisturbed(clone):
    outside = {
        path: text for path, text in files_of(clone.path).items() if ".git" not in path.parts
    }
    return outside, [(clone.path / ".git" / name).read_bytes() for name in ("index", "HEAD")]


def test_the_nights_skills_become_one_pull_request_with_the_diary(night, github, origin, clone):
    learn(night)
    before = undisturbed(clone)

    [offer] = dream(night, GH_TOKEN="made-up")

    [opened] = github.opened
    assert (offer["result"], offer["name"]) == ("pull_request", f"{URL}/pull/1")
    assert re.fullmatch(r"dream/\d{4}-\d\d-\d\d-\w+", branch := opened["headRefName"])
    assert opened["baseRefName"] == "main" and "composed: add-migration" in opened["body"]
    assert origin.git("diff", "--name-only", "main", branch) == SKILL
    assert undisturbed(clone) == before

    assert dream(night, GH_TOKEN="made-up") == []
    assert len(github.opened) == 1


@pytest.mark.parametrize("is_its_own", [True, False])
def test_a_projects_skill_says_where_it_applies_except_in_that_project(
    night, box, clone, is_its_own
):
    project = str(clone.path) if is_its_own else "/srv/app"
    write(box, kind="skill", scope="project", cwd=project)
    [offer] = dream(night)
    patch = Path(offer["name"]).read_text()
    assert "Use pnpm" in patch and "Not npm." in patch
    assert patch.count(f"Only in `{project}`: ") == (0 if is_its_own else 2)


@pytest.mark.parametrize(("token", "status"), [({}, 0), ({"GH_TOKEN": "expired"}, 4)])
def test_with_no_token_or_a_bad_one_there_is_a_patch(night, github, origin, clone, token, status):
    learn(night)
    github.status = 401

    [offer] = dream(night, status, **token)

    origin.git("apply", offer["name"])
    assert (origin.path / SKILL).read_text() == (
        night.skills / "add-migration/SKILL.md"
    ).read_text()


def test_with_no_repository_there_is_a_patch_but_never_an_empty_one(night, origin):
    assert dream(night) == []
    learn(night)
    [offer] = dream(night)
    origin.git("apply", offer["name"])
    assert list(Path(offer["name"]).parent.iterdir()) == [Path(offer["name"])]


def test_only_the_branch_goes_out_and_only_to_origin(night, github, origin, clone):
    clone.git("remote", "add", "upstream", "https://github.com/strangers/skills.git")
    clone.git("tag", "-am", "Private", "private", "origin/main")
    clone.git("config", "push.followTags", "true")
    clone.git("config", "user.email", "ada@example.com")
    clone.git("config", "user.useConfigOnly", "true")
    learn(night)

    [offer] = dream(night, GH_TOKEN="made-up")

    assert offer["result"] == "pull_request"
    assert "strangers" not in github.asked and origin.git("tag") == ""


def test_a_split_index_that_has_lain_idle_is_not_expired(night, clone):
    clone.git("config", "core.splitIndex", "true")
    clone.git("update-index", "--split-index")
    status = clone.git("status", "--short")
    for shared in clone.path.glob(".git/sharedindex.*"):
        os.utime(shared, (1, 1))
    learn(night)
    dream(night)
    assert clone.git("status", "--short") == status


def test_a_repository_that_ignores_the_skills_is_not_offered_them(night, box):
    dotfiles = Repo(box.home)
    dotfiles.write(".gitignore", text=".*/\n")
    dotfiles.commit()
    learn(night)
    [offer] = dream(night)
    assert offer["result"] == "patch" and dotfiles.git("branch", "--list", "dream/*") == ""


def test_skills_that_could_not_be_offered_are_offered_by_the_next_run(night, box):
    learn(night)
    dream(night, 4, DREAM_PR_REPO=str(box.root / "mistyped"))
    assert [it["result"] for it in dream(night)] == ["patch"]
    assert dream(night) == []


def test_a_push_that_hangs_still_leaves_a_patch(night, github, origin, clone, monkeypatch):
    monkeypatch.setattr(pull_request, "SECONDS", 4)
    clone.git("config", "remote.origin.receivepack", "sleep 60 #")
    learn(night)
    done = night.run(DREAM_PR_ON_COMPLETE="true", DREAM_LOOKBACK_HOURS="0", GH_TOKEN="made-up")
    assert (done.status, done.outcomes[-1].result) == ("partial", "patch")


def test_skills_are_offered_though_the_night_has_used_up_its_time(night, box):
    night.learn()
    learner = learner_of(box, DREAM_PR_ON_COMPLETE="true")
    entry = Night(learner).entry()
    diary(box.home).path.unlink()
    learner.problems.restart_clock(-1)
    assert [it.result for it in pull_request.offer(learner, entry)] == ["patch"]

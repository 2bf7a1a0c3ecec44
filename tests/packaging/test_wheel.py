"""What a user installs, outside the checkout."""

import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.support.sandbox import REPO
from tests.support.wheels import build, uv


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """uv builds the wheel from the sdist."""
    folder = tmp_path_factory.mktemp("dist")
    build(REPO, folder)
    return folder


def test_the_wheel_and_the_sdist_hold_every_file_of_the_packages(dist):
    source = {
        str(path.relative_to(REPO))
        for package in ("agentctl", "proxy/agentd")
        for path in (REPO / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(*dist.glob("*.whl")) as wheel, tarfile.open(*dist.glob("*.gz")) as sdist:
        in_wheel = {name for name in wheel.namelist() if ".dist-info/" not in name}
        in_sdist = {name.partition("/")[2] for name in sdist.getnames()}

    assert "agentctl/sample/home/.cache/agentctl/turn-review-candidates.jsonl" in source
    assert in_wheel == {name.removeprefix("proxy/") for name in source}
    assert source - in_sdist == set()


def test_the_wheel_installs_with_no_compiler_and_no_extra_and_runs_the_demo(dist, box):
    tools = box.root / "tools"
    places = {"UV_TOOL_DIR": str(tools), "UV_TOOL_BIN_DIR": str(tools / "bin")}
    options = ["--no-build", "--constraints", "runtime.txt", "--python", sys.executable]
    uv("tool", "install", *options, *dist.glob("*.whl"), **places)

    done = subprocess.run(
        ["unshare", "-rn", tools / "bin/agentctl", "demo"],
        env=box.env,
        cwd=box.workspace,
        capture_output=True,
        text=True,
    )

    assert (done.returncode, done.stderr) == (0, "")
    [launcher] = box.root.glob("tmp/*/agentctl")
    assert str(tools) in launcher.read_text()
    assert (launcher.parent / "home/.claude/skills/add-required-column/SKILL.md").exists()
    shutil.rmtree(tools)

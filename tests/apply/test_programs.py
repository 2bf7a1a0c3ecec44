"""A runtime, its node and gh, after a version manager has moved them."""

import shutil
import time

import pytest

from agentctl.core.errors import AgentctlError
from agentctl.learn.programs import run_program
from agentctl.runtimes.setup import command_of
from agentctl.store.environment import applied_variables
from tests.support.learning import learner_of

CRON = "/usr/bin:/bin"
FOLDERS = [
    ".nvm/versions/node/v{}/bin",
    "Library/Application Support/fnm/node-versions/v{}/installation/bin",
    ".local/share/mise/installs/node/{}/bin",
    ".asdf/installs/nodejs/{}/bin",
    "brew/Cellar/node/{}_1/bin",
]


def install(box, folder, name="claude"):
    box.write(f"{folder}/node", '#!/bin/sh\necho "$0"\n').chmod(0o755)
    box.write(f"{folder}/{name}", "#!/usr/bin/env node\n").chmod(0o755)
    return box.home / folder


def apply(box, folder, entry=""):
    box.write(".config/agentctl/self.yaml", f"runtime: claude\n{entry}")
    assert box.run("apply", "self", env={"PATH": f"{folder}:{CRON}"}).returncode == 0


def under_cron(box):
    return command_of("claude", {"HOME": str(box.home), "PATH": "", **applied_variables(box.home)})


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_newest_version_is_found_once_the_recorded_one_is_gone(box, folder):
    apply(box, old := install(box, folder.format("22.1.0")))
    install(box, folder.format("22.9.0"))
    new = install(box, folder.format("22.10.0"))
    assert under_cron(box) == [f"{old}/node", f"{old}/claude"]
    shutil.rmtree(old.parent)
    assert under_cron(box) == [f"{new}/node", f"{new}/claude"]


def test_jobs_and_doctor_follow_a_runtime_whose_node_stayed(box):
    job = "crons: [{name: sweep, schedule: '0 6 * * *', prompt: Sweep}]"
    apply(box, old := install(box, FOLDERS[0].format("20.0.0")), job)
    (old / "claude").unlink()
    new = install(box, FOLDERS[0].format("22.0.0"))
    box.env["PATH"] = CRON
    assert f"{new}/node" in box.run("cron", "run", "sweep").stdout
    results = {row["check"]: row["result"] for row in box.items("doctor")}
    assert (results["runtime"], results["drift"]) == ("ok", "ok")


def test_a_native_install_is_found_when_its_link_dangles(box):
    old, new = (box.write(f".local/share/claude/versions/2.1.{n}", "") for n in (9, 10))
    old.chmod(0o755), new.chmod(0o755)
    (box.home / ".local/bin").mkdir()
    (box.home / ".local/bin/claude").symlink_to(old)
    apply(box, box.home / ".local/bin")
    old.unlink()
    assert under_cron(box) == [str(new)]


def test_a_shells_own_path_is_not_recorded(box):
    real = install(box, "elsewhere/installation/bin")
    (shells := box.home / ".local/state/fnm_multishells").mkdir(parents=True)
    (shells / "41_1700").symlink_to(real.parent)
    apply(box, shells / "41_1700/bin")
    assert applied_variables(box.home)["AGENTCTL_CLAUDE_COMMAND"] == f"{real}/node {real}/claude"


def test_a_persons_command_gets_a_new_node_and_never_another_program(box):
    old = install(box, FOLDERS[0].format("20.0.0"))
    (own := box.write("own/claude", "#!/usr/bin/env node\n")).chmod(0o755)
    apply(box, old, "runtime_command: ~/own/claude --quiet")
    shutil.rmtree(old)
    new = install(box, FOLDERS[0].format("22.0.0"))
    assert under_cron(box) == [f"{new}/node", str(own), "--quiet"]
    own.unlink()
    with pytest.raises(AgentctlError, match="own/claude"):
        under_cron(box)


def test_gh_is_found_with_no_path(box):
    gh = box.write(".local/share/mise/installs/gh/2.9.0/gh_2.9.0/bin/gh", '#!/bin/sh\necho "$1"')
    gh.chmod(0o755)
    home = learner_of(box, PATH="/nonexistent").home
    assert run_program(home, ["gh", "auth"], time.monotonic() + 20) == b"auth\n"

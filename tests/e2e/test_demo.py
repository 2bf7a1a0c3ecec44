import json
import re
import shlex
import subprocess

from tests.support.dreaming import files_of
from tests.support.sandbox import SAMPLE


def test_the_demo_learns_and_ages_offline_in_a_home_of_its_own(sample):
    box, theirs = sample, files_of(sample.home)
    bundled = files_of(SAMPLE)
    (scratch := box.root / "it's a $folder").mkdir()
    env = {"TMPDIR": str(scratch), "CLAUDE_CONFIG_DIR": str(box.home / ".claude")}

    done = box.run("demo", env=env | {"AGENTCTL_MODEL_COMMAND": "false"}, prefix=("unshare", "-rn"))

    assert (done.returncode, done.stderr) == (0, "")
    assert "model is scripted" in done.stdout and "Fridays" not in done.stdout
    watched = done.stdout.partition("$ agentctl lessons self")[2].partition("$ agentctl")[0]
    assert dict(re.findall(r"(?m)^(\S+) .* (recurred|quiet|too_early)\b", watched)) == {
        "staging-first": "recurred",
        "add-required-column": "quiet",
        "read-audit-log": "quiet",
    }
    [launcher] = scratch.glob("*/agentctl")
    skills = json.loads(subprocess.check_output([launcher, "skills", "self"]))["items"]
    assert {row["name"]: row["state"] for row in skills if row["created_by"]} == {
        "add-required-column": "active"
    }
    suggested = [it for it in done.stdout.splitlines() if shlex.quote(str(launcher)) in it]
    assert len(suggested) >= 5
    for command in suggested:
        tried = subprocess.run(
            command, shell=True, env=box.env | env, cwd=box.workspace, capture_output=True
        )
        assert tried.returncode == 0, (command, tried.stdout, tried.stderr)
    assert (launcher.parent / "home/.claude/skills/read-audit-log/SKILL.md").exists()
    assert (files_of(box.home), files_of(SAMPLE)) == (theirs, bundled)

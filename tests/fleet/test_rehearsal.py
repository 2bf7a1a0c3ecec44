"""What the forkserver, which is root, does to make its workers start warm."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.sandbox import SAMPLE

SCRIPT = """
import json, os, sys, sysconfig, threading
from agentctl.fleet import worker

# pydantic asks where Python itself is.
sysconfig.get_config_vars()
paths, programs = set(), []

def note(event, arguments):
    if event in ("open", "os.listdir", "os.scandir"):
        paths.add(str(arguments[0]))
    elif event in ("subprocess.Popen", "os.fork", "sqlite3.connect"):
        programs.append(event)

def noting(look):
    return lambda path, **options: paths.add(str(path)) or look(path, **options)

sys.addaudithook(note)
os.stat, os.lstat = noting(os.stat), noting(os.lstat)
descriptors = len(os.listdir("/dev/fd"))
for verb in worker.REHEARSED:
    worker.rehearse(verb)
left = len(os.listdir("/dev/fd")) - descriptors + threading.active_count() - 1
print(json.dumps([[it for it in paths if it.startswith("/")], programs, left, sys.path]))
"""


def test_a_rehearsal_reads_only_the_package_and_leaves_nothing_open(tmp_path):
    env = {"AGENTCTL_CONFIG_DIR": str(tmp_path), "HOME": "/nonexistent"}
    output = subprocess.check_output([sys.executable, "-I", "-B", "-c", SCRIPT], env=env, cwd="/")
    paths, programs, left, libraries = json.loads(output)

    ours = [tmp_path, SAMPLE, Path("/dev/fd"), *map(Path, libraries)]
    elsewhere = [
        path
        for path in map(Path, paths)
        if path not in SAMPLE.parents and not any(map(path.is_relative_to, ours))
    ]
    assert (elsewhere, programs, left) == ([], [], 0)
    for read in ("turn-review-candidates.jsonl", "SKILL.md", "CLAUDE.md", "/genai_prices/"):
        assert any(read in path for path in paths)

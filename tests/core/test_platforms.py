"""Imitations of other systems. `.ci/quick-tests` runs far more under that of macOS."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.sandbox import REPO
from tests.support.system import wait_for

ON_A_MAC = """
import sys, time
from tests.support.macos import imitate
imitate(sys.argv[1])
from agentctl.core.process import run_child
for script in ("exit 3", "sleep 60 >/dev/null 2>&1 & echo $!"):
    done = run_child(["sh", "-c", script], b"", time.monotonic() + 20, 100)
    print(done.status, done.stdout.decode())
"""


def python(*words):
    return subprocess.run([sys.executable, "-c", *words], cwd=REPO, capture_output=True, text=True)


@pytest.mark.parametrize("mode", ["old", "new"])
def test_on_macos_a_child_is_heard_and_its_group_ends_with_it(mode):
    *statuses, left_behind = python(ON_A_MAC, mode).stdout.split()
    assert statuses == ["3", "0"]

    def is_gone():
        try:
            return not Path(f"/proc/{left_behind}/cmdline").read_bytes()
        except OSError:
            return True

    wait_for(is_gone, "the child's own child to end", seconds=10)


@pytest.mark.parametrize(
    ("start", "said"),
    [
        ("from agentctl.cli.main import main; main()", ""),
        ("from agentctl.cli.main import agentd; agentd()", ""),
        ("from agentctl import query", "ImportError: "),
    ],
)
def test_native_windows_is_told_of_wsl(start, said):
    done = python(f"import sys; sys.platform = 'win32'; sys.modules['fcntl'] = None; {start}")
    *before, last = done.stderr.splitlines()
    assert (done.returncode, bool(before)) == (1, bool(said))
    assert last.startswith(f"{said}agentctl does not run on native Windows")

"""Running uv with the project's pins."""

import os
import shutil
import subprocess
import sys

from tests.support.sandbox import REPO
from tests.support.system import require


def uv(*words, **variables):
    require(shutil.which("uv"), "uv")
    # From the pins' folder, since uv splits the name of a file of constraints at each space.
    command = ["uv", "--quiet", "--directory", REPO / "packaging/pins", *words]
    subprocess.run(command, env=os.environ | variables, check=True, umask=0o022)


def build(source, folder, *options):
    pinned = ["--require-hashes", "--build-constraints", "build.txt"]
    uv("build", *pinned, *options, "--python", sys.executable, "--out-dir", folder, source)

"""The last release and this checkout as wheels, and installing one over the other."""

import shutil
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

from tests.support.sandbox import REPO
from tests.support.system import open_folder, require
from tests.support.wheels import build, uv

RELEASED_COMMIT = "0b240db"


class Pair(NamedTuple):
    old: object
    new: object


def build_wheels(folder):
    archive = subprocess.run(["git", "archive", RELEASED_COMMIT], cwd=REPO, capture_output=True)
    require(archive.returncode == 0, f"a clone that holds the commit {RELEASED_COMMIT}")
    (released := folder / "released").mkdir()
    subprocess.run(["tar", "-xC", released], input=archive.stdout, check=True)

    def wheel(name, source):
        build(source, folder / name, "--wheel")
        return next((folder / name).glob("*.whl"))

    return Pair(wheel("old", released), wheel("new", REPO))


def install(wheel, bin):
    """As an upgrade does, this removes the files of the version that was there."""
    options = ["--offline", "--no-deps", "--reinstall", "--compile-bytecode", "--link-mode=copy"]
    uv("pip", "install", *options, "--python", bin / "python", wheel)
    subprocess.run(["chmod", "-R", "a+rX", bin.parent], check=True)


@contextmanager
def environment_with(wheel, installed):
    """The `bin` of an environment that any user can run. It borrows `installed`'s libraries."""
    folder = open_folder()
    try:
        subprocess.run([installed / "python", "-m", "venv", "--without-pip", folder], check=True)
        (own,), (libraries,) = (it.glob("lib/*/site-packages") for it in (folder, installed.parent))
        # After its own folder on the path, so the wheel's packages hide the others whole.
        (own / "libraries.pth").write_text(f"{libraries}\n")
        install(wheel, folder / "bin")
        yield folder / "bin"
    finally:
        shutil.rmtree(folder)

import os
import subprocess
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from filelock import FileLock

from tests.packaging.debian_host import DebianHost
from tests.support.sandbox import REPO
from tests.support.system import require_root_and


def build_package(folder):
    built = subprocess.run(
        [REPO / "packaging/build-deb", folder],
        env={**os.environ, "TMPDIR": str(folder)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        # A careful builder's umask must not lock the users out.
        umask=0o077,
    )
    return built.stdout.strip()


@pytest.fixture(scope="session")
def package(tmp_path_factory, worker_id):
    """Built once for all the workers."""
    require_root_and("dpkg-deb", "uv")
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "a dist"
    folder.mkdir(exist_ok=True)
    printed_path = folder / "printed"
    with FileLock(folder / "lock"):
        if not printed_path.exists():
            printed_path.write_text(build_package(folder))
    return Path(printed_path.read_text())


@pytest.fixture(scope="session")
def boot(tmp_path_factory):
    @contextmanager
    def boot(*names):
        folder = tmp_path_factory.mktemp("hosts")
        with ExitStack() as stack:
            hosts = [stack.enter_context(closing(DebianHost(name, folder))) for name in names]
            for host in hosts:
                host.wait_until_up()
            yield hosts

    return boot

import os
import subprocess
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from tests.packaging.debian_host import DebianHost
from tests.support.sandbox import REPO
from tests.support.system import require_root_and


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    require_root_and("dpkg-deb", "uv")
    folder = tmp_path_factory.mktemp("a dist")
    built = subprocess.run(
        [REPO / "packaging/build-deb", folder],
        env={**os.environ, "TMPDIR": str(folder)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        # A careful builder's umask must not lock the users out.
        umask=0o077,
    )
    return Path(built.stdout.strip())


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

import os
import shutil
import signal
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
# Before the helpers are imported, so that a failing assert in one prints its values.
pytest.register_assert_rewrite(*(f"tests.{folder.name}" for folder in TESTS.glob("*/")))

from agentctl.runtimes import RUNTIMES
from tests.support.dreaming import night  # noqa: F401
from tests.support.runtimes import model_server, runtimes  # noqa: F401
from tests.support.sandbox import PUBLIC, Sandbox
from tests.support.system import Machine, install_for_everyone, open_folder, require_root_and


def pytest_configure():
    # A suite that was started in the background ignores Ctrl-C, and its children would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def scratch_environment(tmp_path, monkeypatch):
    """No test may reach the real home, the system ledger or a runtime's real folders."""
    for name in list(os.environ):
        if name.partition("_")[0].lower() in ("agentctl", "xdg", *RUNTIMES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("AGENTCTL_CONFIG_DIR", str(tmp_path / "etc"))
    monkeypatch.setenv("AGENTCTL_SOCKET", str(tmp_path / "agentd.sock"))


@pytest.fixture
def box(tmp_path, request):
    """An empty home and workspace. End-to-end tests start a new Python for each command."""
    return Sandbox(tmp_path, is_warm=request.path.parent.name not in ("e2e", "system"))


@pytest.fixture
def sample(box):
    """A copy of the bundled sample home."""
    return box.with_sample()


@pytest.fixture
def public():
    """Other people's real homes, which are not part of this repository."""
    if not PUBLIC.is_dir():
        pytest.skip("the public transcripts are not beside this checkout")
    return PUBLIC


@pytest.fixture(scope="session")
def installed():
    """The `bin` of a copy of agentctl that any user can run."""
    require_root_and("useradd")
    folder = open_folder()
    try:
        yield install_for_everyone(folder)
    finally:
        shutil.rmtree(folder)


@pytest.fixture
def machine(installed):
    """A scratch ledger, with real users that are removed afterwards."""
    machine = Machine(installed)
    yield machine
    machine.close()


@pytest.fixture
def network(installed):
    """Hosts with a real sshd and agentd, in namespaces of their own."""
    from tests.support.hosts import Network

    network = Network(installed)
    yield network
    network.close()


def pytest_collection_modifyitems(items):
    """Long tests go first, so that no worker is left to finish one alone."""
    slowest_first = ["soak", "packaging", "e2e", "system"]
    ranks = {folder: rank for rank, folder in enumerate(slowest_first)}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, len(ranks)))

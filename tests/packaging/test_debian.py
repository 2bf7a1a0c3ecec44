"""The Debian package: what is in it, and its life on a host."""

import os
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from packaging.utils import canonicalize_name

from tests.support.sandbox import REPO

QUERY = "agentctl sessions ada grep pear"


@pytest.fixture(scope="module")
def unpacked(package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked") / "root"
    subprocess.run(["dpkg-deb", "--raw-extract", package, folder], check=True, umask=0o022)
    return folder


@pytest.fixture(scope="module")
def newer(unpacked, tmp_path_factory):
    control = unpacked / "DEBIAN/control"
    control.write_text(control.read_text().replace("Version: ", "Version: 1:"))
    path = tmp_path_factory.mktemp("newer") / "agentctl.deb"
    subprocess.run(["dpkg-deb", "-Znone", "--build", unpacked, path], check=True)
    return path


@pytest.fixture
def host(boot):
    with boot("one") as (host,):
        for name in ("ada", "boss"):
            host.add_user(name)
        host.write_entry("ada")
        host.write_entry("boss", admin=True)
        yield host


def test_nothing_in_it_names_the_build_machine(package, unpacked):
    indexes = (value for name, value in os.environ.items() if name.endswith(("INDEX", "INDEX_URL")))
    traces = [REPO, package.parent, *filter(None, (urlsplit(url).hostname for url in indexes))]
    for path in unpacked.rglob("*"):
        content = os.readlink(path).encode() if path.is_symlink() else b""
        content = content or (path.read_bytes() if path.is_file() else b"")
        assert not [trace for trace in traces if f"{trace}/".encode() in content], path
    assert not list(unpacked.rglob("direct_url.json"))


def test_it_holds_the_pinned_libraries_and_no_others(unpacked):
    pins = (REPO / "packaging/pins/runtime.txt").read_text()
    folders = unpacked.glob("opt/agentctl/lib/*/site-packages/*.dist-info")
    held = dict(folder.stem.split("-") for folder in folders)

    unpinned = [it for it in held if f"\n{canonicalize_name(it)}=={held[it]} " not in pins]
    assert unpinned == ["agentctl"]
    assert {"typer", "mcp", "psycopg_binary"} <= held.keys()


def test_it_holds_the_alert_rules(unpacked):
    held = unpacked / "usr/share/agentctl/agentctl-alerts.yml"
    assert held.read_text() == (REPO / "packaging/prometheus" / held.name).read_text()


def test_it_is_roots_alone_and_every_module_is_compiled(host, package):
    host.install(package)
    assert host.output("find /opt/agentctl ! -type l \\( ! -user root -o -perm /022 \\)") == ""
    assert host.output("dpkg --verify agentctl") == ""
    assert "/etc/logrotate.d/agentctl" in host.output("dpkg-query -Wf '${Conffiles}' agentctl")
    loads = host.run("/opt/agentctl/bin/python -Iv /usr/bin/agentctl mem self", "ada").stderr
    ours = [row for row in loads.splitlines() if "code object from" in row and "/opt/" in row]
    assert ours and all(row.endswith(".pyc'") for row in ours)

    host.write("/home/ada/typer.py", "raise SystemExit(9)", "ada")
    host.run("cd ~; PYTHONPATH=$HOME agentctl --sample skills self; agentd --version", "ada")


def test_upgrade_removal_and_purge_keep_the_ledger_and_the_log(host, package, newer):
    kept = "cat /etc/agentctl/agents/* /var/log/agentctl/audit.jsonl; getent group agentctl"
    state = "systemctl show -P InvocationID agentd.socket agentd.service"
    host.install(package)
    answer = host.run(QUERY, "boss").items
    assert [item["text"] for item in answer] == ["pear of ada"]
    before, (socket, daemon) = host.output(kept), host.output(state).split()

    host.install(newer)
    assert host.output(kept) == before
    assert socket in host.output(state) and daemon not in host.output(state)
    assert host.run(QUERY, "boss").items == answer

    host.run("agentctl --sample mem self; agentctl sessions all list")
    before = host.output(kept)
    host.run("dpkg --remove agentctl")
    assert not host.succeeds("systemctl is-active agentd.socket agentd.service")
    for path in ("/opt/agentctl", "/usr/bin/agentctl", "/run/agentctl/agentd.sock"):
        assert not host.succeeds(f"ls -d {path}")
    host.run("dpkg --purge agentctl")
    assert host.output("find /etc/systemd -name 'agentd*'") == ""
    assert host.output(kept) == before

    host.install(package)
    assert host.run(QUERY, "boss").items == answer


def test_an_upgrade_leaves_a_disabled_daemon_off(host, package, newer):
    host.install(package)
    host.run("systemctl disable --now agentd.socket")
    host.install(newer)
    assert not host.succeeds("systemctl is-enabled agentd.socket")
    assert not host.succeeds("systemctl is-active agentd.socket agentd.service")


def test_it_installs_where_systemd_is_not_running(host, package):
    host.run("rm -r /run/systemd/system")
    host.install(package)
    assert host.run(QUERY).items[0]["text"] == "pear of ada"
    assert not host.succeeds("ls /run/agentctl/agentd.sock")


def test_the_build_names_a_missing_tool(tmp_path):
    for tool in ("bash", "dirname", "readlink", "realpath", "dpkg-deb"):
        (tmp_path / tool).symlink_to(Path("/usr/bin") / tool)
    done = subprocess.run(
        [REPO / "packaging/build-deb", tmp_path / "dist"],
        env={"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "uv is missing" in done.stderr

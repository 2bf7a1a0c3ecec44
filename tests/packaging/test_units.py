"""The installed agentd under a real systemd: the hardening holds, and lets it do its job."""

import subprocess

import pytest

from tests.packaging.debian_host import ENV
from tests.support.system import wait_for


@pytest.fixture(scope="module")
def host(boot, package):
    with boot("one") as (host,):
        host.install(package)
        for name in ("ada", "boss", "olga"):
            host.add_user(name)
        host.write_entry("ada", workspace="/tmp/work")
        host.write_entry("boss", admin=True)
        host.run("usermod -aG agentctl olga")
        yield host


def texts(result):
    return [item["text"] for item in result.items]


def daemon(host):
    host.run("systemctl start agentd")
    return host.output("systemctl show -P MainPID agentd")


def start_query(host, *options):
    """A query of ada, and its worker, which is held so that it cannot finish."""
    # Of the service's processes, ada may signal only her worker.
    catch = (
        "for pid in $(cat /sys/fs/cgroup/system.slice/agentd.service/cgroup.procs); do "
        "if kill -STOP $pid; then echo $pid; fi; done"
    )
    host.write("/tmp/work/slow.txt", "a" * 60 + "!\n", "ada")
    script = f"agentctl ws search ada --regex '(a|aa)+$' {' '.join(options)}"
    query = subprocess.Popen(host.command(script, "boss"), env=ENV, stdout=subprocess.PIPE)
    return query, wait_for(lambda: host.output(catch, "ada"), "the worker")


def test_the_units_pass_verify_without_a_remark(host):
    done = host.run("systemd-analyze verify /lib/systemd/system/agentd.*")
    assert done.stdout + done.stderr == ""
    host.run("systemd-analyze security --threshold=30 agentd")


def test_an_admins_first_query_starts_the_daemon(host):
    host.run("systemctl stop agentd")
    assert texts(host.run("agentctl sessions ada grep -i 'PE+AR|fig'", "boss")) == ["pear of ada"]
    assert host.succeeds("systemctl is-active agentd")


def test_operators_alone_read_the_audit_log_even_after_a_restart(host):
    assert "may read only itself" in host.run("agentctl mem boss", "ada", check=False).stderr
    host.run("systemctl restart agentd")
    last = host.run("agentctl audit", "olga").items[0]
    assert (last["caller"], last["decision"]) == ("ada", "denied")
    assert not host.succeeds("cat /var/log/agentctl/audit.jsonl", "boss")


def test_git_reads_a_workspace_under_tmp_as_it_does_for_the_agent(host):
    host.write("/tmp/work/kept.txt", "plum\n", "ada")
    commit = "git -c user.name=ada -c user.email=ada@example.com commit -qm First"
    host.run(f"cd /tmp/work; git init -q; git add .; {commit}; echo fig >>kept.txt", "ada")
    for verb in ("changes {}", "search {} plum"):
        own = host.run("agentctl ws " + verb.format("self"), "ada").items
        assert own and host.run("agentctl ws " + verb.format("ada"), "boss").items == own


def test_status_doctor_and_report_work_under_the_hardening(host):
    host.run("agentctl apply ada")
    assert host.run("agentctl status ada", "olga").items[0]["health"] in ("ok", "idle")
    assert host.run("agentctl report ada --file ~/page.html", "olga").items
    results = {it["check"]: it for it in host.run("agentctl doctor ada", "olga", check=False).items}
    assert {results[check]["result"] for check in ("drift", "hook", "journal", "proxy")} == {"ok"}


def test_the_daemon_can_write_only_its_log(host):
    inside = f"nsenter --mount -t {daemon(host)} touch"
    for folder in ("/etc/agentctl", "/opt", "/home/ada", "/tmp", "/var/log", "/run", "/dev/shm"):
        assert "Read-only" in host.run(f"{inside} {folder}/new", check=False).stderr, folder
    host.run(f"{inside} /var/log/agentctl/new")


def test_a_stuck_worker_has_no_privilege_and_is_killed_on_time(host):
    query, worker = start_query(host, "--timeout 3")
    status = host.output(f"cat /proc/{worker}/status")
    for fact in ("CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert fact in status
    assert b'"code":"timeout"' in query.communicate(timeout=30)[0]
    assert not host.succeeds(f"test -e /proc/{worker}")


def test_a_query_under_way_finishes_when_the_daemon_is_stopped(host):
    query, worker = start_query(host, "--timeout 3")
    host.run(f"systemctl stop --no-block agentd; kill -CONT {worker}")
    answer = query.communicate(timeout=30)[0]
    assert b'"asked":1' in answer and b"worker_failed" not in answer


def test_a_killed_daemon_comes_back(host):
    first = daemon(host)
    host.run(f"kill -KILL {first}")
    wait_for(lambda: host.output("systemctl show -P MainPID agentd") not in (first, "0"), "agentd")
    assert texts(host.run("agentctl sessions ada grep pear", "olga")) == ["pear of ada"]

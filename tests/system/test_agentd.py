"""agentd under bad requests, bad clients and bad workers."""

import json
import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agentd.admission import OTHER_CONNECTIONS

from tests.support.system import require_root_and, wait_for
from tests.support.transcripts import FORK, PROJECT, line, user

GREP = {"verb": "sessions.grep", "pattern": "pear"}
RUNAWAY = "^(a|aa)+$"


def call(method="io.agentctl.Query", **parameters):
    parameters = {"schema": 1, "agents": ["ada"], "query": GREP, **parameters}
    return json.dumps({"method": method, "parameters": parameters}).encode() + b"\0"


@contextmanager
def connected(machine, account=None):
    """The kernel notes the effective uid at the moment of connecting."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        os.seteuid(account.pw_uid if account else 0)
        try:
            connection.connect(str(machine.socket))
        finally:
            os.seteuid(0)
        yield connection


def reply_on(connection):
    data = b""
    while not data.endswith(b"\0") and (chunk := connection.recv(1 << 20)):
        data += chunk
    return json.loads(data[:-1])["parameters"]


def send(machine, message, account=None):
    with connected(machine, account) as connection:
        with suppress(ConnectionError):
            connection.sendall(message)
            connection.shutdown(socket.SHUT_WR)
        return reply_on(connection)


def children_of(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def workers_of(daemon):
    with suppress(FileNotFoundError, ProcessLookupError):
        pids = [pid for forkserver in children_of(daemon.pid) for pid in children_of(forkserver)]
        return [pid for pid in pids if "NoNewPrivs:\t1" in Path(f"/proc/{pid}/status").read_text()]
    return []


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    return False


def start_slow_query(machine, fleet, *options):
    """A query of ada that keeps its worker busy for two seconds; gives the command and the pid."""
    machine.write(fleet.ada, f"{PROJECT}/{FORK}.jsonl", line(user("a" * 60 + "!")))
    command = [machine.bin / "agentctl", "sessions", "all", "grep", f"{RUNAWAY}|pear", *options]
    client = machine.start(command, user=fleet.boss, stdout=subprocess.PIPE)

    def adas():
        for pid in workers_of(fleet.daemon):
            with suppress(FileNotFoundError):
                if os.stat(f"/proc/{pid}").st_uid == fleet.ada.pw_uid:
                    return pid
        return None

    return client, wait_for(adas, "ada's worker")


def test_malformed_and_oversized_requests_are_refused_and_logged(machine, fleet):
    requests = {
        b"hello\0": "unsupported",
        b"\0": "unsupported",
        b"\xff\xfe\0": "unsupported",
        b"[" * 100_000 + b"\0": "unsupported",
        call()[:-9]: "bad_request",
        call(query={**GREP, "pattern": "x" * 300_000}): "bad_request",
        call("io.agentctl.Apply"): "unsupported",
        call(schema=2): "unsupported",
        call(uid=0): "unsupported",
        call(agents="ada"): "unsupported",
        call(query={"verb": "agents.set"}): "unsupported",
        call(query={**GREP, "limit": -1}): "unsupported",
        call(query={**GREP, "newer_option": True}): "unsupported",
        call(agents=["../agents/ada"]): "unknown_agent",
    }

    codes = [send(machine, request, fleet.boss).get("code") for request in requests]

    assert codes == list(requests.values())
    assert [entry["decision"] for entry in fleet.audit()] == ["rejected"] * len(requests)
    assert len(send(machine, call(), fleet.boss)["items"]) == 1


def test_only_the_relay_account_speaks_for_a_peer_and_only_an_enrolled_one(machine, fleet):
    relay = machine.add_user("relay")
    here = {"name": "here", "peers": ["control"], "relay_user": relay.pw_name}
    (machine.config / "host.yaml").write_text(json.dumps(here))
    machine.write_entry("far", runtime="claude", host="elsewhere")

    assert send(machine, call(peer="control", caller="root"), fleet.bob)["code"] == "denied"
    assert send(machine, call(caller="root"), fleet.bob)["code"] == "denied"
    assert send(machine, call(peer="other"), relay)["code"] == "denied"
    assert send(machine, call(), relay)["code"] == "denied"
    answer = send(machine, call(peer="control", caller="boss", agents=["ada", "far"]), relay)
    assert [item["agent"] for item in answer["items"]] == ["ada"]
    assert [(error["agent"], error["code"]) for error in answer["errors"]] == [
        ("far", "unknown_agent")
    ]
    assert (fleet.audit()[0]["peer"], fleet.audit()[0]["claimed_caller"]) == ("control", "boss")


def test_a_connection_opened_before_a_demotion_gains_nothing(machine, fleet):
    with connected(machine, fleet.boss) as connection:
        fleet.grep("ada", fleet.boss)
        machine.write_entry("boss", runtime="claude", user=fleet.boss.pw_name)
        connection.sendall(call())

        assert reply_on(connection)["code"] == "denied"


def test_a_worker_is_its_agent_under_limits_and_its_death_is_reported(machine, fleet):
    client, worker = start_slow_query(machine, fleet)
    status, limits = (Path(f"/proc/{worker}/{name}").read_text() for name in ("status", "limits"))
    descriptors = [os.readlink(path) for path in Path(f"/proc/{worker}/fd").glob("[012]")]
    os.kill(worker, signal.SIGKILL)
    answer = json.loads(client.communicate()[0])

    assert "Uid:" + f"\t{fleet.ada.pw_uid}" * 4 in status
    assert f"Groups:\t{fleet.ada.pw_gid} \n" in status
    assert "1073741824" in limits
    assert all(target.startswith("pipe:") for target in descriptors)
    assert client.returncode == 4
    assert sorted(item["agent"] for item in answer["items"]) == ["bob", "boss"]
    assert [(e["agent"], e["code"]) for e in answer["errors"]] == [("ada", "worker_failed")]


def test_a_forked_worker_keeps_nothing_of_root_and_a_lost_forkserver_is_replaced(machine, fleet):
    client, worker = start_slow_query(machine, fleet)
    os.kill(worker, signal.SIGSTOP)
    status = Path(f"/proc/{worker}/status").read_text()
    descriptors = [os.readlink(path) for path in Path(f"/proc/{worker}/fd").iterdir()]
    forkserver = int(status.partition("PPid:")[2].split()[0])
    os.kill(forkserver, signal.SIGKILL)
    os.kill(worker, signal.SIGKILL)

    assert all(f"Cap{kind}:\t{0:016}" in status for kind in ("Prm", "Eff", "Amb"))
    assert not [target for target in descriptors if target.startswith(("socket:", "anon_inode:"))]
    assert "ada" in [error["agent"] for error in json.loads(client.communicate()[0])["errors"]]
    assert fleet.grep("bob", fleet.boss).returncode == 0


def test_a_stuck_worker_is_killed_at_the_time_out_while_others_are_served(machine, fleet):
    client, worker = start_slow_query(machine, fleet, "--timeout", "4")
    os.kill(worker, signal.SIGSTOP)

    assert fleet.grep("bob", fleet.boss).returncode == 0
    answer = json.loads(client.communicate()[0])
    assert [(e["agent"], e["code"]) for e in answer["errors"]] == [("ada", "timeout")]
    assert len(answer["items"]) == 2
    wait_for(lambda: not os.path.exists(f"/proc/{worker}"), "the worker's end")


def test_clients_that_never_write_or_read_hold_only_their_own_places_and_not_for_long(
    machine, fleet
):
    machine.write(fleet.ada, f"{PROJECT}/{FORK}.jsonl", line(user("x " * 2_000_000)))
    large = call(query={"verb": "sessions.show", "session": FORK})
    with ExitStack() as stack:
        held = [
            stack.enter_context(connected(machine, fleet.ada)) for _ in range(OTHER_CONNECTIONS)
        ]
        held[0].sendall(large)

        assert send(machine, call(), fleet.ada)["code"] == "busy"
        assert fleet.grep("ada", fleet.boss).returncode == 0
        assert "took over" in reply_on(held[1])["message"]
        threads = Path(f"/proc/{fleet.daemon.pid}/task")
        wait_for(lambda: len(list(threads.iterdir())) == 1, "the unread reply to be dropped")

    assert len(send(machine, call(), fleet.ada)["items"]) == 1


def test_many_clients_at_once_each_get_their_own_answer(machine, fleet):
    names = ["ada", "bob", "boss"] * 14

    with ThreadPoolExecutor(len(names)) as pool:
        answers = list(pool.map(lambda name: send(machine, call(agents=[name])), names))

    assert [answer["items"][0]["text"] for answer in answers] == [f"pear of {n}" for n in names]
    assert len(fleet.audit()) == len(names)


def test_a_daemon_that_dies_is_an_error_and_a_new_one_takes_its_place(machine, fleet):
    second = subprocess.run([machine.bin / "agentd", "serve"], **machine.as_user(None), timeout=30)
    client, worker = start_slow_query(machine, fleet)
    # Stopped, it cannot end by finishing its query.
    os.kill(worker, signal.SIGSTOP)
    try:
        fleet.daemon.kill()
        answer = json.loads(client.communicate()[0])
        wait_for(lambda: not is_running(worker), "the worker to end with the daemon")
    finally:
        if is_running(worker):
            os.kill(worker, signal.SIGKILL)

    assert second.returncode == 1
    assert (client.returncode, answer["errors"][0]["code"]) == (1, "unreachable")
    machine.start_agentd()
    assert fleet.grep("bob", fleet.boss).returncode == 0
    assert len(fleet.audit()) == 2


def test_systemd_can_start_it_on_the_first_connection(machine):
    require_root_and("systemd-socket-activate")
    machine.add_agent("ada")
    path = machine.root / "activated.sock"
    settings = ["-E", "AGENTCTL_CONFIG_DIR"]
    machine.start(
        ["systemd-socket-activate", "-l", path, *settings, machine.bin / "agentd", "serve"]
    )
    wait_for(path.exists, "the socket")
    machine.socket = path

    assert send(machine, call())["agents"] == {"asked": 1, "answered": 1}

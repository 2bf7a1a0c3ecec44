"""30 agents of five runtimes, on three hosts, through 120 simulated days with faults.

Meanwhile an operator promotes a lesson, pauses a team, updates it, and withdraws its session.
The users, hosts, sshd and agentd are real. The sessions and the model's replies are scripted.
The hosts sleep two days in three, unless SOAK_EVERY_DAY is set.
"""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from tests.soak import desk
from tests.soak.life import DAY, DAYS, EDIT, EDITED, IN_USE, SECRET, TOPICS, UNUSED
from tests.soak.sessions import LAYOUTS
from tests.support.sandbox import REPO

AGENTS = 30
EVERY = 1 if os.environ.get("SOAK_EVERY_DAY") else 3
PAGE = "report.html"
HOMES = "/opt/homes"
BY_HAND = b"---\r\nname: by-hand\r\ndescription: Mine. Use when asked.\r\n---\r\nNever used.\r\n"
NOTE = "Keep answers short, Zoë.".encode()
# The day that each stretch ends before, and the fault of each host that has one.
STRETCHES = [
    (19, {}),
    (24, {"control": "dead model", "far": "dead model"}),
    (39, {}),
    (43, {"lab": "full disk"}),
    (49, {}),
    (55, {}),
    (63, {}),
    (70, {"far": "dead host"}),
    (73, {}),
    (DAYS, {}),
]
QUERIES = [
    ("sessions", "all", "grep", "deploy", "--limit", "50"),
    ("candidates", "all"),
    ("skills", "all", "--usage"),
    ("status", "all"),
    ("recall", "all", "deploy token"),
]


class Fleet:
    def __init__(self, network):
        self.network, self.control = network, network.control
        for name in ("far", "lab"):
            network.enrol(network.add_host(name))
        self.control.start_agentd()
        self.start = int(time.time()) - DAYS * DAY
        self.printed = []
        hosts, runtimes = network.hosts, list(LAYOUTS)
        self.agents = {f"a{n:02}": (hosts[n % 3], runtimes[n % 5]) for n in range(AGENTS)}
        for host in hosts:
            self._furnish(host)
        for name in self.agents:
            self._move_in(name)

    def home(self, name):
        return Path(f"/proc/{self.agents[name][0].pid}/root{HOMES}/{name}")

    def apply(self):
        model = f"{self.network.bin}/python -IS /opt/tests/soak/model.py"
        agents = {
            name: {"runtime": runtime, "host": host.name, "admin": name == "a00"}
            | {"labels": {"team": desk.team_of(name)}}
            for name, (host, runtime) in self.agents.items()
        }
        defaults = {"review_every": 2, "model_command": model}
        self.control.write("/opt/fleet.yaml", json.dumps({"defaults": defaults, "agents": agents}))
        assert self.control.sudo("apply", "-f", "/opt/fleet.yaml").json()["errors"] == []

    def live(self, days, faults):
        lives = {}
        for host in self.network.hosts:
            if (fault := faults.get(host.name, "")) != "dead host":
                life = (self.network.bin / "python", "-m", "tests.soak.life", self.start, *days)
                env = {"PYTHONPATH": "/opt"}
                lives[host] = host.start(*life, EVERY, fault, env=env, stdout=subprocess.PIPE)
        for host, life in lives.items():
            assert life.communicate(timeout=1500)[0].decode().split() == self.names_on(host)

    def ask(self, *words, caller="a00"):
        done = self.control.run(*words, user=self.control.account(caller))
        self.printed.append(done.stdout + done.stderr)
        return done

    def audit(self, host):
        return host.run("audit", "--limit", "0").items

    def names_on(self, host):
        return [name for name, (its_host, _) in self.agents.items() if its_host is host]

    def _furnish(self, host):
        for folder in ("soak", "support", "fixtures/hermes", "fixtures/opencode"):
            shutil.copytree(REPO / "tests" / folder, host.path(f"/opt/tests/{folder}"))
        host.check("chmod", "-R", "a+rX", "/opt/tests")
        host.check("install", "-d", "-m", "1777", "/opt/prompts", "/opt/faults", HOMES)
        host.check("install", "-d", "-m", "1730", "-g", "crontab", "/var/spool/cron/crontabs")
        host.check("mount", "-t", "tmpfs", "-o", "size=64m,mode=755", "homes", HOMES)

    def _move_in(self, name):
        host, runtime = self.agents[name]
        options = ("-m", "-l", "-K", "HOME_MODE=0700", "-K", "UID_MIN=50000", "-b", HOMES)
        host.check("useradd", *options, name)
        layout = LAYOUTS[runtime]
        for place, text in {
            f"{layout.skills}/by-hand/SKILL.md": BY_HAND,
            layout.notes: NOTE,
        }.items():
            (path := self.home(name) / place).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
        host.check("chown", "-R", f"{name}:", f"{HOMES}/{name}")


def check_that_each_read_is_audited(fleet, dead):
    hosts = [host for host in fleet.network.hosts if host is not dead]
    before = {host: len(fleet.audit(host)) for host in hosts}
    for words in QUERIES:
        done = fleet.ask(*words)
        silent = sorted(error["agent"] for error in done.json()["errors"])
        assert (done.returncode, silent) == ((4, fleet.names_on(dead)) if dead else (0, [])), words
    assert fleet.ask("mem", "a06", caller="a03").returncode == 3
    for host in hosts:
        entries = fleet.audit(host)
        entries = entries[: len(entries) - before[host]]
        for name in fleet.names_on(host):
            allowed = [it for it in entries if it["decision"] == "allowed" and name in it["agents"]]
            assert len(allowed) == len(QUERIES), (name, entries)
        denied = [it["caller"] for it in entries if it["decision"] == "denied"]
        assert denied == ["a03"] * (host is fleet.control)


def check_what_was_learned_and_kept(fleet):
    rows = (
        fleet.ask("skills", "all").items + fleet.ask("skills", "all", "--state", "archived").items
    )
    candidates = fleet.ask("candidates", "all", "--status", "composed").items
    for name, (_, runtime) in fleet.agents.items():
        layout, home = LAYOUTS[runtime], fleet.home(name)
        states = {row["name"]: row["state"] for row in rows if row["agent"] == name}
        assert {row["title"] for row in candidates if row["agent"] == name} == set(TOPICS), name
        assert (home / layout.skills / "by-hand/SKILL.md").read_bytes() == BY_HAND
        assert (home / layout.skills / EDITED / "SKILL.md").read_bytes().endswith(EDIT)
        assert (home / layout.notes).read_bytes().startswith(NOTE)
        # Unused for 48 days since the edit, it would be stale if it were still aged.
        assert [states[it] for it in (IN_USE, UNUSED, EDITED)] == ["active", "archived", None], name
    outcomes = [it for night in fleet.ask("dream", "log", "all").items for it in night["outcomes"]]
    archived = {it["name"] for it in outcomes if it["result"] == "archived"}
    assert UNUSED in archived and IN_USE not in archived


def check_that_the_secret_is_only_in_transcripts(fleet):
    assert fleet.ask("doctor", "all").items
    assert (
        fleet.ask("report", "all", "--since", "120d", "--file", f"/opt/faults/{PAGE}").returncode
        == 0
    )
    stores = [fleet.control.path("/opt/faults") / PAGE]
    assert IN_USE in stores[0].read_text()
    for name, (_, runtime) in fleet.agents.items():
        planted = set(fleet.home(name).glob(LAYOUTS[runtime].transcripts))
        assert any(SECRET.encode() in path.read_bytes() for path in planted)
        stores += set(fleet.home(name).rglob("*")) - planted
    for host in fleet.network.hosts:
        prompts = list(host.path("/opt/prompts").iterdir())
        assert all(b"[redacted:" in path.read_bytes() for path in prompts) and prompts
        stores += [*prompts, *host.path("/var").rglob("*"), *host.config.rglob("*")]
    piece = SECRET[4:16].lower()
    assert not [it for it in stores if it.is_file() and piece.encode() in it.read_bytes().lower()]
    printed = "".join(fleet.printed).lower()
    assert "[redacted:" in printed and piece not in printed


def test_a_fleet_learns_through_120_days_of_faults_and_keeps_its_promises(network):
    fleet, first = Fleet(network), 0
    fleet.apply()
    for last, faults in STRETCHES:
        dead = next((it for it in network.hosts if faults.get(it.name) == "dead host"), None)
        if dead:
            dead.cut_ssh()
        fleet.live((first, last), faults)
        if faults or last == DAYS:
            check_that_each_read_is_audited(fleet, dead)
        if last in desk.STEPS:
            desk.STEPS[last](fleet)
        if dead:
            dead.start_sshd()
        first = last

    logs = [log for host in network.hosts for log in host.path("/opt/faults").iterdir()]
    struck = {fault for log in logs for fault in log.read_text().splitlines()}
    assert struck == {"dead model", "full disk", "kill", "wiped cache"}
    check_what_was_learned_and_kept(fleet)
    desk.check_that_no_night_touched_a_copy(fleet)
    desk.withdraw_a_session_from_the_fleet(fleet)
    check_that_the_secret_is_only_in_transcripts(fleet)

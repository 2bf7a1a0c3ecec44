"""A lesson goes from a far host to its team, is measured there, and is taken back."""

import json
import uuid

from agentctl.core.times import now
from tests.support.learning import skill_reply
from tests.support.transcripts import PROJECT, SESSION, call, line, reply, result, user

NAME = "add-migration"
SKILL = f".claude/skills/{NAME}/SKILL.md"
SAID = "No, Morag wants you to never edit an applied migration."
LATER = "22222222-bbbb-4bbb-8bbb-222222222222"
HOSTS = {"ada": "far", "bob": "far", "cy": "lab", "dee": "control", "eve": "lab"}


class Fleet:
    """ada learns. All but eve are in her team."""

    def __init__(self, network):
        self.control = network.control
        self.hosts = {"control": self.control}
        for name in ("far", "lab"):
            self.hosts[name] = network.add_host(name)
            network.enrol(self.hosts[name])
        self.control.start_agentd()
        for name, host in HOSTS.items():
            labels = {"team": "search" if name == "eve" else "billing"}
            fields = {"model_command": "~/model", "dream_schedule": "off", "adopt": "auto"}
            self.hosts[host].add_agent(name, labels=labels, **fields)
        script = "#!/bin/sh\ncat >/dev/null; cat ~/$AGENTCTL_TASK.json\n"
        self.write("ada", "model", script).chmod(0o755)
        self.write("ada", "review.json", '{"candidates": []}')
        self.ok("apply", "all")

    def ok(self, *words):
        done = self.control.sudo(*words)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.json()

    def write(self, agent, path, content):
        host = self.hosts[HOSTS[agent]]
        return host.write(path, content, host.account(agent))

    def skill(self, agent):
        return self.hosts[HOSTS[agent]].path(f"/home/{agent}/{SKILL}")

    def work(self, agent, said=None, uses=False, id=None):
        at = {"timestamp": now()}
        records = [user("Add a column", **at)]
        if uses:
            records += [call("t1", "Skill", {"skill": NAME}, **at), result("t1", "Loaded", **at)]
        records += [reply("Done.", **at), *([user(said, **at)] if said else [])]
        self.write(agent, f"{PROJECT}/{id or uuid.uuid4()}.jsonl", b"".join(map(line, records)))

    def learn(self, session, said, draft):
        self.work("ada", said, id=session)
        note = {"id": f"c-{session[:6]}", "kind": "skill", "title": said[-20:], "idea": ""}
        note |= {"created_at": now(), "runtime": "claude", "session_id": session, "anchor": said}
        self.write("ada", ".cache/agentctl/turn-review-candidates.jsonl", line(note))
        self.write("ada", "compose.json", json.dumps(draft))
        self.ok("dream", "run", "ada")
        self.ok("curate", "adopt", "ada", note["id"])


def states(shown):
    return {it["agent"]: it["state"] for it in shown["agents"]}


def figures(shown):
    keys = ("agents", "sessions", "repeats", "uses", "has_enough")
    return {it["group"]: tuple(it[key] for key in keys) for it in shown["groups"]}


def taken(done):
    return {
        (it["agent"], it["kind"]) for it in done["items"] if it["name"] == NAME and it["changed"]
    }


def test_a_lesson_is_promoted_compared_and_withdrawn_on_three_hosts(network):
    fleet = Fleet(network)
    control, lab = fleet.control, fleet.hosts["lab"]
    fleet.learn(SESSION, SAID, skill_reply())

    first = fleet.ok("library", "promote", "ada", NAME, "-l", "team=billing", "--canary", "1")
    [tried] = first["canary"]["agents"]
    one, other = sorted({"bob", "cy", "dee"} - {tried})
    assert states(fleet.ok("library", "show", NAME))[tried] == "pending"
    fleet.ok("apply", "all")
    stored = b"".join(it.read_bytes() for it in control.config.glob("library/**/*.json"))
    assert b"Morag" not in stored and "Morag" not in fleet.skill(tried).read_text()

    again = "I told you not to edit an applied migration"
    for agent, quiet, repeats in [(tried, 9, 1), (one, 3, 3), (other, 3, 1), ("eve", 2, 0)]:
        for said in ["Thanks. Which migration is next?"] * quiet + [again] * repeats:
            fleet.work(agent, said, uses=agent == tried and said != again)
    fleet.work("ada", uses=True)
    control.check("groupadd", "-f", "agentctl")
    control.check("usermod", "-aG", "agentctl", "op")
    shown = control.run("library", "show", NAME, user=control.operator).json()
    assert states(shown) == {"ada": "source", tried: "installed", one: "none", other: "none"}
    assert figures(shown) == {
        "canary": (2, 11, 1, 10, True),
        "without": (2, 10, 4, None, True),
        "outside": (1, 2, 0, None, False),
    }
    page = control.sudo("library", "show", NAME, "-o", "table").stdout
    assert all(it in page for it in ("9%", "40%", "too few", "show no cause"))
    own = control.run("library", "show", NAME, user=control.account("dee")).json()
    assert (list(states(own)), sum(it["agents"] for it in own["groups"])) == (["dee"], 1)
    named = fleet.ok("library", "show", NAME, "--trouble", "which migration is next")
    assert [it["repeats"] for it in named["groups"]] == [9, 6, 2]

    clean = fleet.ok("library", "update", NAME)["version"]
    body = skill_reply()["body"].replace("## Examples", "- Squash them monthly.\n\n## Examples")
    fleet.learn(LATER, "No, squash them monthly.", skill_reply(action="update", body=body))
    tainted = fleet.ok("library", "update", NAME)["version"]
    fleet.ok("apply", "all")
    assert "Squash" in fleet.skill("cy").read_text()

    withdraw = ("curate", "withdraw", "all", "--session", LATER, "--erase")
    everyone = {(None, "library"), *((it, "skill") for it in ("ada", "bob", "cy", "dee"))}
    assert taken(fleet.ok(*withdraw, "--dry-run")) == everyone
    assert fleet.ok("library", "show", NAME)["version"] == tainted

    lab.stop(lab.sshd)
    lab.stop(lab.agentd)
    partial = control.sudo(*withdraw)
    assert partial.returncode == 4
    assert {it["agent"] for it in partial.json()["errors"]} == {"cy", "eve"}
    assert taken(partial.json()) == everyone - {("cy", "skill")}
    down = control.sudo("library", "show", NAME)
    assert (down.returncode, states(down.json())["cy"]) == (4, "unknown")
    assert "Squash" in fleet.skill("cy").read_text()

    lab.start_sshd()
    lab.start_agentd()
    assert taken(fleet.ok(*withdraw)) == {("cy", "skill")}
    assert {it["found"] for it in fleet.ok("library", "show", NAME)["agents"]} == {clean}
    assert not any("Squash" in fleet.skill(it).read_text() for it in ("ada", "bob", "cy", "dee"))
    assert [it.stem for it in control.config.glob("library/content/*/*")] == [clean]
    assert "withdrawn" in control.sudo("library", "rollback", NAME, "--to", tainted).stderr

    fleet.skill("bob").write_text("A person's own words.")
    last = fleet.ok("curate", "withdraw", "all", "--session", SESSION)
    assert taken(last) == everyone - {("bob", "skill")}
    assert [it for it in HOSTS if fleet.skill(it).exists()] == ["bob"]
    assert any(it["agent"] == "bob" and "edited by hand" in it["note"] for it in last["items"])
    logged = [it for it in fleet.ok("audit")["items"] if it["verb"] == "library.withdraw"]
    assert {it["person"] for it in logged} == {"op"}

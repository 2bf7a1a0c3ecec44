"""A memory that pi learned reaches a team of every runtime, and is taken back from each."""

import json
import uuid

from agentctl.core.times import now
from agentctl.runtimes import RUNTIMES
from agentctl.store.applied import Installed, render_record
from tests.support.dreaming import memory_reply
from tests.support.transcripts import SESSION, line, pi_entry

NAME = "append-only"
SAID = "No, Morag wants you to never edit an applied migration."
TEAM = {"ada": "pi", "bob": "pi"} | {
    f"on-{name}": name for name, it in RUNTIMES.items() if name != "pi" and it.has_calls
}


def test_a_memory_is_promoted_shown_to_each_reader_and_withdrawn(network):
    host = network.control
    host.start_agentd()
    fields = {"model_command": "~/model", "dream_schedule": "off", "adopt": "auto"}
    for name, runtime in TEAM.items():
        labels = {"team": "billing", "site": "north" if runtime == "pi" else "south"}
        host.add_agent(name, runtime, labels=labels, **fields)
    lead = host.add_agent("lead", reads="site=north", **fields)

    def ok(*words):
        done = host.sudo(*words)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.json()

    def write(agent, path, content):
        return host.write(path, content, host.account(agent))

    def work(agent, said, session):
        at = {"timestamp": now()}
        turns = [("user", "Add a column"), ("assistant", "Done."), ("user", said)]
        entries = [{"type": "session", "id": session, "cwd": "/srv/app", **at}]
        entries += [pi_entry(*it) | at for it in turns]
        path = f".pi/agent/sessions/--srv-app--/2026-01-01T00-00-00-000Z_{session}.jsonl"
        write(agent, path, b"".join(map(line, entries)))

    def having():
        found = host.execute("grep", "-rlF", "Add a new one instead.", "/home").stdout.split()
        return {
            it.split("/")[2] for it in found if it.endswith(".md") and "/.local/state/" not in it
        }

    write("ada", "model", "#!/bin/sh\ncat >/dev/null; cat ~/$AGENTCTL_TASK.json\n").chmod(0o755)
    write("ada", "review.json", '{"candidates": []}')
    write("ada", "compose.json", json.dumps(memory_reply(scope="everywhere")))
    ok("apply", "all")
    work("ada", SAID, SESSION)
    note = {"id": "c-1", "kind": "memory", "title": "Append only", "idea": "", "anchor": SAID}
    note |= {"created_at": now(), "runtime": "pi", "session_id": SESSION}
    write("ada", ".cache/agentctl/turn-review-candidates.jsonl", line(note))
    ok("dream", "run", "ada")
    ok("curate", "adopt", "ada", "c-1")

    ok("library", "promote", "ada", NAME, "-l", "team=billing")
    work("bob", "I told you not to edit an applied migration", str(uuid.uuid4()))
    ok("apply", "all")
    for said in ("Thanks.", "Thanks.", "No, never edit an applied migration."):
        work("bob", said, str(uuid.uuid4()))

    assert having() == set(TEAM)
    shown = ok("library", "show", NAME)
    states = {it["agent"]: it["state"] for it in shown["agents"]}
    assert states == dict.fromkeys(TEAM, "installed") | {"ada": "source"}
    figures = {it["group"]: (it["sessions"], it["repeats"], it["uses"]) for it in shown["groups"]}
    assert (figures["current"], figures["without"]) == ((3, 1, None), (1, 1, None))
    for reader, seen in ((lead, ["ada", "bob"]), (host.account("bob"), ["bob"])):
        part = host.run("library", "show", NAME, user=reader).json()
        assert [it["agent"] for it in part["agents"]] == seen
        assert f"Left out: {len(TEAM) - len(seen)} of its {len(TEAM)} agents" in part["notes"][-1]

    # A profile that has no room for it must not hide the copy in another.
    write("on-hermes", ".hermes/profiles/work/config.yaml", "{}\n")
    write("on-hermes", ".hermes/profiles/work/memories/MEMORY.md", "Full. " * 1000)
    roots = [f"/home/on-hermes/{it}" for it in (".hermes", ".hermes/profiles/work")]
    applied = render_record([Installed(runtime="hermes", root=it) for it in roots])
    write("on-hermes", ".local/state/agentctl/applied.json", applied)
    ok("apply", "on-hermes")
    states = {it["agent"]: it["state"] for it in ok("library", "show", NAME)["agents"]}
    assert states["on-hermes"] == "no_place"

    taken = ok("curate", "withdraw", "all", "--session", SESSION, "--erase")["items"]
    assert {it["agent"] for it in taken if it["name"] == NAME} == {None, *TEAM}
    assert having() == set()

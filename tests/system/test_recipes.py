"""An operator types the lines of docs/recipes.md just as they stand, on three hosts."""

import json
import re

import pytest

from tests.support.dreaming import ANCHOR, memory_reply
from tests.support.hosts import Network
from tests.support.learning import skill_reply
from tests.support.sandbox import REPO
from tests.support.transcripts import ago, line, reply, user

SESSION = "488eb15a-d824-4c02-bdd2-b6db8894f84a"
SKILL = ".claude/skills/add-migration/SKILL.md"
MODEL = '#!/bin/sh\ncat ~/"$AGENTCTL_TASK.json"\n'


def blocks_of(heading):
    section = (REPO / "docs/recipes.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    return [block.splitlines() for block in re.findall(r"(?s)```sh\n(.*?)```", section)]


def type_in(host, lines, statuses=None):
    """What each printed, by its words."""
    printed = {}
    for typed in lines:
        done = host.execute("sh", "-ec", typed, user=host.operator)
        words = typed.partition("#")[0].strip()
        assert done.returncode in (statuses or {}).get(words, [0]), (typed, done.stderr)
        printed[words] = done
    return printed


def history(kind, session, cwd):
    """The files of a home in which a person made one correction, and the model's replies to it."""
    said = {"cwd": cwd, "sessionId": session, "timestamp": ago(hours=1)}
    note = {"kind": kind, "title": "Add a migration", "idea": "Add one.", "anchor": ANCHOR}
    records = [user(f"No, {ANCHOR}.", **said), reply("Understood.", **said)]
    return {
        f".claude/projects/{cwd.replace('/', '-')}/{session}.jsonl": b"".join(map(line, records)),
        "review.json": json.dumps({"candidates": [note]}),
        "compose.json": json.dumps(skill_reply() if kind == "skill" else memory_reply()),
    }


@pytest.fixture(scope="module")
def hosts(installed):
    network = Network(installed)
    control, first, second = network.control, *map(network.add_host, ("build-1", "build-2"))
    control.check("groupadd", "agentctl")
    control.check("usermod", "-aG", "agentctl", "op")
    for host in (first, second):
        network.enrol(host)
        host.write("/usr/local/bin/ask-model", MODEL, mode=0o755)
        host.check("install", "-d", "-m", "1730", "-g", "crontab", "/var/spool/cron/crontabs")
    pins = "".join(f"{it.name} {it.host_key}\n" for it in (first, second))
    control.write(".ssh/known_hosts", pins, control.operator)
    control.start_agentd()
    entry = {"labels": {"team": "billing"}, "model_command": "/usr/local/bin/ask-model"}
    ada = first.add_agent("ada", **entry)
    for host, name in ((first, "bob"), (second, "eve")):
        host.add_agent(name, **entry)
    for path, content in history("skill", SESSION, "/srv/app").items():
        first.write(path, content, ada)
    type_in(control, ["sudo agentctl apply all", "sudo agentctl dream run ada"])
    yield control, first, second
    network.close()


def holders(hosts):
    return {it.parts[-5] for host in hosts for it in host.path("/home").glob(f"*/{SKILL}")}


def test_a_lesson_goes_to_the_team_in_the_morning_and_is_withdrawn_in_an_incident(hosts):
    control = hosts[0]
    looking, promoting = blocks_of("The morning review")

    # The screen needs a terminal, and has tests of its own.
    printed = type_in(control, [it for it in looking if "curate review" not in it])
    assert printed["agentctl lessons --group --state active"].items[0]["name"] == "add-migration"
    type_in(control, promoting)
    assert holders(hosts) == {"ada", "bob", "eve"}

    printed = type_in(control, *blocks_of("An incident"))
    assert printed["agentctl curate history ada add-migration"].items[0]["sessions"] == [SESSION]
    assert holders(hosts) == set()


def test_the_checks_of_an_upgrade_run(hosts):
    # These agents have no runtime or cron, which `doctor` finds.
    printed = type_in(hosts[0], *blocks_of("An upgrade"), {"agentctl doctor": [5]})

    assert printed["agentctl hosts list"].stdout.count('"version":"0.') >= 2


def test_a_moved_agent_keeps_its_history_and_leaves_no_job_behind(hosts):
    control, first, second = hosts
    second.add_user("ada")
    assert "agentctl" in first.check("crontab", "-l", "-u", "ada").stdout

    type_in(control, *blocks_of("A move"))

    assert "agentctl" not in first.execute("crontab", "-l", "-u", "ada").stdout
    assert "agentctl" in second.check("crontab", "-l", "-u", "ada").stdout
    assert control.run("curate", "history", "ada", "add-migration").items[-1]["action"] == "create"


def test_an_agent_learns_from_a_home_that_a_container_wrote(hosts):
    control, first, _ = hosts
    for path, content in history("memory", "7" + SESSION[1:], "/workspace").items():
        first.write(f"/opt/homes/kim/{path}", content)
    first.check("chown", "-R", "2001:2001", "/opt/homes/kim")
    on_the_host, from_the_desk = blocks_of("Agents in containers")

    type_in(first, on_the_host)
    (lesson,) = type_in(control, from_the_desk)["agentctl lessons kim"].items

    assert lesson["project"] == "/workspace"
    assert lesson["path"] == "/opt/homes/kim/.claude/projects/-workspace/memory/append-only.md"
    settings = json.loads(first.path("/opt/homes/kim/.claude/settings.json").read_text())
    hook = settings["hooks"]["Stop"][0]["hooks"][0]["command"]
    hidden = f"mount -t tmpfs none {first.network.bin.parent} && {hook}"
    done = first.check("unshare", "--mount", "sh", "-c", hidden)
    assert done.stdout + done.stderr == ""

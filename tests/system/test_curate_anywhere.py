"""`curate` and `dream` from the control host, for agents of three hosts with a real sshd."""

import json
import signal
import subprocess
from contextlib import closing, contextmanager

import pytest

from tests.support.dreaming import ANCHOR, files_of, memory_reply
from tests.support.hosts import Network, child_of
from tests.support.learning import skill_reply
from tests.support.system import wait_for
from tests.support.thinking import DISTILLED, HARD, QUESTION, judged, thought
from tests.support.transcripts import SESSION, ago, line, user

# It answers with `~/skill.json` or `~/memory.json`; a review, with `~/.json`.
MODEL = """#!/bin/sh\ncat ~/$(sed -n 's/^{"kind":"\\([a-z]*\\).*/\\1/p').json\n"""
SKILL = ".claude/skills/add-migration/SKILL.md"


class Fleet:
    def __init__(self, network):
        self.control, self.homes = network.control, {}
        self.far, self.other = network.add_host("far"), network.add_host("other")
        network.enrol(self.far)
        network.enrol(self.other, transport="openssh")
        self.control.start_agentd()

    def add(self, host, name, session=None, **fields):
        """With a `session`, it has the candidates `c-skill` and `c-memory` from it."""
        fields |= {"model_command": "~/model", "dream_schedule": "off", "adopt": "review"}
        account = host.add_agent(name, **fields)
        self.homes[name] = host.path(account.pw_dir)
        replies = {"skill": skill_reply(), "memory": memory_reply(scope="everywhere")}
        for kind, reply in (replies | {"": {"candidates": []}}).items():
            host.write(f"{kind}.json", json.dumps(reply), account)
        host.write("model", MODEL, account, mode=0o755)
        host.write(".claude/settings.json", "{}", account)
        if session:
            said = line(user(ANCHOR)).replace(SESSION.encode(), session.encode())
            host.write(f".claude/projects/-srv-app/{session}.jsonl", said, account)
            idea = {"created_at": ago(seconds=1), "runtime": "claude", "session_id": session}
            lines = [
                line(
                    {"id": f"c-{it}", "kind": it, "title": it, "idea": "", "anchor": ANCHOR} | idea
                )
                for it in replies
            ]
            host.write(".cache/agentctl/turn-review-candidates.jsonl", b"".join(lines), account)
            self.sudo("apply", name)
        return account

    def sudo(self, *words, status=0):
        done = self.control.sudo(*words)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def waiting(self, name):
        rows = self.sudo("candidates", name).items
        return [row["id"] for row in rows if row["status"] == "staged"]


@pytest.fixture(scope="module")
def fleet(installed):
    with closing(Network(installed)) as network:
        yield Fleet(network)


@contextmanager
def down(host):
    host.stop(host.sshd)
    try:
        yield
    finally:
        host.start_sshd()


def changes(host, agent):
    lines = map(json.loads, host.path("/var/log/agentctl/audit.jsonl").read_text().splitlines())
    return [it for it in lines if it.get("person") and agent in it["agents"]]


def logins(host):
    return host.path("/var/log/sshd.log").read_text().count("Accepted publickey for op ")


def test_an_agent_of_another_host_is_curated_and_both_hosts_log_it(fleet):
    control, far = fleet.control, fleet.far
    ada = fleet.add(far, "ada", "aaaa0000-1")
    fleet.sudo("dream", "run", "ada", "--dry-run")
    assert fleet.sudo("dream", "run", "ada").json()["status"] == "ok"
    assert control.run("curate", "adopt", "ada", "c-skill", user=control.operator).returncode == 3
    fleet.sudo("curate", "adopt", "ada", "c-skill", "c-memory", "--name", "both", status=2)
    refused = fleet.sudo("curate", "adopt", "ada", "c-skill", "--project", "src", status=2)
    assert "is on 'far'" in refused.stderr

    before = logins(far)
    done = fleet.sudo("curate", "adopt", "ada", "c-skill", "c-none", "c-memory", status=4)

    assert logins(far) == before + 1
    assert [it["candidate"] for it in done.items] == ["c-skill", "c-memory"]
    [error] = done.json()["errors"]
    assert error["code"] == "unknown_candidate" and error["message"].startswith("c-none: on host")
    assert {it.lstat().st_uid for it in fleet.homes["ada"].rglob("*")} == {ada.pw_uid}
    fleet.sudo("curate", "reject", "ada", "c-none", status=2)
    fleet.sudo("curate", "archive", "ada", "add-migration")
    assert not (fleet.homes["ada"] / SKILL).exists()
    far.write(SKILL, "A person's own.", ada)
    assert "host 'far'" in fleet.sudo("curate", "restore", "ada", "add-migration", status=1).stderr
    fleet.sudo("dream", "tasks", "ada")
    assert fleet.sudo("index", "update", "ada").json()["messages"] == 1
    fleet.sudo("pause", "ada", "--reason", "a drill")
    assert far.run("curate", "archive", "self", "append-only", user=ada).returncode == 0

    verbs = ["dream.run", *["curate.adopt"] * 3, "curate.reject", "curate.archive"]
    verbs += ["curate.restore", "index.update", "pause"]
    here, there = (
        [it for it in changes(h, "ada") if it["verb"] != "apply"] for h in (control, far)
    )
    assert [it["verb"] for it in here] == [it["verb"] for it in there][-len(verbs) :] == verbs
    assert {it["person"] for it in here} == {"op"}
    assert {(it["peer"], it["claimed_caller"]) for it in there} == {("control", "op")}
    assert [here[1]["options"], here[-1]["options"]] == [{"id": "c-skill"}, {"reason": "a drill"}]


def test_an_agent_of_another_host_is_tuned_on_the_operators_file_and_thinks(fleet):
    control, far, op = fleet.control, fleet.far, fleet.control.operator
    account = fleet.add(far, "tess", "eeee0000-1")
    fleet.sudo("dream", "run", "tess")
    fleet.sudo("curate", "adopt", "tess", "c-skill")
    replies = {"think_gate": HARD, "think": thought(1), "think_judge": judged(0.9)}
    replies |= {"think_distil": DISTILLED, "reflect": {"edits": [{"old": "", "new": "Say undo."}]}}
    for task, reply in replies.items():
        far.write(task, json.dumps(reply), account)
    script = "grep -q 'Say undo' && [ $AGENTCTL_TASK = replay ] && echo undo && exit"
    far.write("model", f"#!/bin/sh\n{script}\ncat ~/$AGENTCTL_TASK\n", account, mode=0o755)
    far.write("replay", "Done.", account)
    judge = {"kind": "rule", "checks": [{"op": "contains", "arg": "undo"}]}
    tasks = ({"task_id": n, "task": f"Add column-{n}", "judge": judge} for n in range(20))
    control.write("tasks", "\n".join(map(json.dumps, tasks)), op)

    fleet.sudo("dream", "tasks", "tess", "--import", "/home/op/tasks", "--reviewed")
    for path in ("/home/op/exported", "/root/exported"):
        fleet.sudo("dream", "tasks", "tess", "--export", path)
    tuning = ("add-migration", "--tasks", "/home/op/exported", "--reviewed")
    tuned = fleet.sudo("dream", "tune", "tess", *tuning)

    files = [control.path(it).stat() for it in ("/home/op/exported", "/root/exported")]
    assert [(it.st_uid, it.st_mode & 0o777) for it in files] == [(op.pw_uid, 0o600), (0, 0o600)]
    assert tuned.json()["candidate"] in fleet.waiting("tess") and "model call 70" in tuned.stderr

    far.write("app/AGENTS.md", "Be brief.\n", account)
    control.write("few", "\n".join(control.path("/home/op/tasks").read_text().split("\n")[:2]), op)
    few = ("--tasks", "/home/op/few", "--reviewed", "--model-command", "~/model")
    assert "is relative" in fleet.sudo("dream", "tune", "tess", "AGENTS.md", *few, status=2).stderr
    edit = fleet.sudo("dream", "tune", "tess", "~/app/AGENTS.md", *few).json()["candidate"]
    fleet.sudo("curate", "adopt", "tess", edit)
    assert "+Say undo." in fleet.sudo("curate", "history", "tess", "~/app/AGENTS.md").stdout
    fleet.sudo("curate", "rollback", "tess", "~/app/AGENTS.md")
    assert (fleet.homes["tess"] / "app/AGENTS.md").read_text() == "Be brief.\n"
    assert fleet.sudo("think", "start", "tess", QUESTION, "--wait").json()["status"] == "done"


@pytest.mark.parametrize("where", ["control", "far"])
def test_a_full_audit_log_stops_every_change_but_a_pause(fleet, where):
    host, name = getattr(fleet, where), f"runaway-{where}"
    fleet.add(fleet.far, name)
    host.path("/var/log/agentctl").mkdir(exist_ok=True)
    host.check("mount", "-t", "tmpfs", "-o", "size=4k", "none", "/var/log/agentctl")
    try:
        host.check("sh", "-c", "head -c 4096 /dev/zero > /var/log/agentctl/filler")
        [warning] = fleet.sudo("pause", name).json()["warnings"]
        assert "No space left" in fleet.sudo("unpause", name, status=1).stderr
    finally:
        host.check("umount", "/var/log/agentctl")

    assert warning["code"] == "not_logged" and "No space left" in warning["message"]
    assert ("on host 'far'" in warning["message"]) == (where == "far")
    assert "paused" in fleet.sudo("dream", "run", name, status=1).stderr


def test_a_host_acts_only_under_its_own_name_and_on_entries_that_it_has(fleet):
    control = fleet.control
    fleet.far.add_user("unsent")
    control.write_entry("unsent", runtime="claude", host="far")
    try:
        assert "apply unsent" in fleet.sudo("dream", "run", "unsent", status=1).stderr
    finally:
        control.path("/etc/agentctl/agents/unsent.yaml").unlink()

    def answer(host, name="curate.retry", schema=1, **options):
        task = {"member": {"name": "unsent", "host": host}, "name": name, "request": {"id": "c"}}
        sent = json.dumps({"schema": schema, "peer": "control", "person": "op", "tasks": [task]})
        return fleet.far.run("handover", input=sent, **options).stdout

    assert "not_enrolled" in answer("other")
    assert "upgrade agentctl on far" in answer("far", schema=2)
    assert "upgrade agentctl on far" in answer("far", "curate.later")
    assert '"denied"' in answer("far", user=fleet.far.operator)


@pytest.mark.parametrize("where", ["far", "other"])
def test_ctrl_c_ends_the_run_on_the_other_host(fleet, where):
    host, name = getattr(fleet, where), f"slow-{where}"
    account = fleet.add(host, name, f"bbbb0000-{where}")
    host.write("model", "#!/bin/sh\necho $PPID > ~/worker\nexec sleep 600\n", account, mode=0o755)
    noted, control = fleet.homes[name] / "worker", fleet.control
    words = ("env", "--default-signal=INT", "SUDO_USER=op", f"SUDO_UID={control.operator.pw_uid}")
    run = control.start(*words, "agentctl", "dream", "run", name, stdout=subprocess.DEVNULL)
    worker = wait_for(lambda: noted.exists() and noted.read_text().strip(), "the model call")

    subprocess.run(["kill", f"-{signal.SIGINT.value}", str(child_of(run))], check=True)

    assert run.wait(60) == 130
    wait_for(lambda: host.execute("test", "-e", f"/proc/{worker}").returncode, "its worker to end")
    host.write("model", MODEL, account, mode=0o755)
    assert fleet.sudo("dream", "run", name, "--retry").json()["status"] == "ok"


def test_a_session_is_withdrawn_from_every_host_though_one_is_down_at_first(fleet):
    session, homes = "cccc0000-1", fleet.homes
    fleet.add(fleet.far, "owner", session)
    fleet.add(fleet.control, "near", labels={"team": "billing"})
    fleet.add(fleet.other, "distant")
    fleet.add(fleet.other, "bystander", "cccc1111-2")
    fleet.sudo("dream", "run", "owner")
    fleet.sudo("curate", "adopt", "owner", "c-skill")
    fleet.sudo("curate", "share", "owner", "add-migration", "--to", "near", "--to", "distant")
    fleet.sudo("curate", "adopt", "distant", *fleet.waiting("distant"))
    fleet.sudo("curate", "share", "owner", "add-migration", "--to", "owner", status=2)
    editor = fleet.add(fleet.far, "editor")
    fleet.sudo("curate", "share", "owner", "add-migration", "--to", "editor")
    fleet.sudo("curate", "adopt", "editor", *fleet.waiting("editor"))
    fleet.far.write(SKILL, (homes["editor"] / SKILL).read_text() + "Mine.\n", editor)
    fleet.add(fleet.other, "member", labels={"team": "search"})
    fleet.sudo("library", "promote", "owner", "add-migration", "-l", "team=search")
    fleet.sudo("apply", "member")

    def withdraw(*words, status=0):
        return fleet.sudo("curate", "withdraw", "all", "--session", *words, status=status)

    def taken(done):
        return {(it["agent"], it["kind"]) for it in done.items if it["changed"]}

    def journals():
        return {name: files_of(home / ".local/state") for name, home in homes.items()}

    before = journals()
    assert "starts 2 sessions" in withdraw("cccc", status=2).stderr
    assert "no agent knows" in withdraw("dddd", status=2).stderr
    narrowed = taken(withdraw("cccc", "-l", "team=billing", "--dry-run"))
    assert {agent for agent, _ in narrowed} == {"near", None, "member"}
    foreseen = taken(withdraw("CCCC0", "--dry-run"))
    assert foreseen >= {("owner", "skill"), ("distant", "skill"), ("near", "candidate")}
    assert foreseen >= {(None, "library"), ("member", "skill")}
    alone = fleet.sudo("curate", "withdraw", "owner", "--session", "cccc", "--dry-run")
    assert [it["code"] for it in alone.json()["warnings"]] == ["in_library"]
    assert journals() == before

    with down(fleet.other):
        unsure = withdraw("cccc", "--erase", status=4)
        assert (unsure.items, journals()) == ([], before) and session in unsure.stderr
        first = withdraw("cccc0", status=4)
    assert {it["agent"] for it in first.json()["errors"]} >= {"distant", "bystander"}
    assert [(homes[it] / SKILL).exists() for it in ("owner", "distant")] == [False, True]
    assert fleet.waiting("near") == []

    second = withdraw("cccc0", "--erase")
    assert taken(first) | taken(second) >= foreseen
    holders = {"owner", "near", "distant", "editor", "member", None}
    assert {it["agent"] for it in second.items} == holders
    assert ("editor", "left_in_place") in {
        (it["agent"], it["code"]) for it in first.json()["warnings"]
    }
    assert not any((homes[it] / SKILL).exists() for it in ("distant", "member"))
    assert journals()["bystander"] == before["bystander"]


@pytest.mark.parametrize("host", ["control", "far"])
def test_a_question_and_roots_dream_are_narrowed_on_the_agents_host(fleet, host):
    name, machine = f"part-{host}", getattr(fleet, host)
    account = fleet.add(machine, name)
    turns = {"wanted": ("app/src", 9), "too late": ("app", 1), "elsewhere": ("blog", 9)}
    for number, (text, (folder, days)) in enumerate(turns.items()):
        said = user(text, cwd=f"{account.pw_dir}/{folder}", timestamp=ago(days=days))
        session = f"dddd000{number}-1"
        record = line(said).replace(SESSION.encode(), session.encode())
        machine.write(f".claude/projects/-app/{session}.jsonl", record, account)
    fleet.sudo("apply", name)
    part = ("--since", "30d", "--until", "5d", "--project", "~/app", "--runtime", "claude")

    found = fleet.sudo("sessions", name, "grep", ".", *part).items
    first, rest = (fleet.sudo("dream", "run", name, *it).json() for it in (part, part[:2]))

    assert [it["text"] for it in found] == ["wanted"]
    assert [(it["narrowed"], it["turns_read"]) for it in (first, rest)] == [(True, 1), (False, 2)]
    assert {it.lstat().st_uid for it in fleet.homes[name].rglob("*")} == {account.pw_uid}

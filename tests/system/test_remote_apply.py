"""Apply reaches other hosts through their sshd, as the operator."""

import json

JOB = {"name": "triage", "schedule": "@daily", "prompt": "Look."}


def add_host(network, name, *logins, **fields):
    host = network.add_host(name, agentd=False)
    network.enrol(host, **fields)
    host.check("install", "-d", "-m", "1730", "-g", "crontab", "/var/spool/cron/crontabs")
    for login in logins:
        host.add_user(login)
    return host


def apply_manifest(control, agents, *options):
    manifest = {"defaults": {"runtime": "claude"}, "agents": agents}
    control.write("/opt/fleet.yaml", json.dumps(manifest))
    return control.sudo("apply", "-f", "/opt/fleet.yaml", *options)


def entries(host):
    return sorted(path.stem for path in host.config.glob("agents/*.yaml"))


def logins(host):
    return host.path("/var/log/sshd.log").read_text().count("Accepted publickey")


def test_each_host_gets_its_own_entries_over_one_connection(network):
    control = network.control
    far = add_host(network, "far", "ada", "bob")
    lab = add_host(network, "lab", "scout", transport="openssh")
    agents = {
        "ada": {"host": "far", "crons": [JOB]},
        "bob": {"host": "far"},
        "scout": {"host": "lab", "runtime": "pi", "skill_model": "small-1"},
    }
    planned = apply_manifest(control, agents, "--dry-run").json()
    assert (planned["errors"], entries(far), logins(far)) == ([], [], 1)
    assert apply_manifest(control, agents).json()["changes"] == planned["changes"]

    assert (entries(far), entries(lab)) == (["ada", "bob"], ["scout"])
    assert "PI_SKILL_MODEL=small-1" in lab.path("/home/scout/.config/agentctl/env").read_text()
    assert "cron run triage" in far.check("crontab", "-u", "ada", "-l").stdout
    assert control.sudo("diff", "all").returncode == 0
    control.sudo("agents", "set", "bob", "model", "sonnet")
    differs = control.sudo("diff", "bob")
    assert (differs.returncode, {c["host"] for c in differs.json()["changes"]}) == (5, {"far"})
    assert control.sudo("apply", "ada", "--remove").returncode == 0
    assert not far.path("/home/ada/.config/agentctl/env").exists()


def test_a_dead_host_is_named_and_its_agent_is_pruned_once_it_is_back(network):
    control, far, lab = network.control, *(add_host(network, n, "ada") for n in ("far", "lab"))
    agents = {"ada": {"host": "far"}, "grace": {"host": "lab", "user": "ada"}}
    assert apply_manifest(control, agents).returncode == 0
    del agents["ada"]

    far.stop(far.sshd)
    done = apply_manifest(control, agents, "--prune")
    assert (done.returncode, [error["agent"] for error in done.json()["errors"]]) == (4, ["ada"])
    assert entries(control) == ["ada", "grace"]

    far.start_sshd()
    assert apply_manifest(control, agents, "--prune").returncode == 0
    assert (entries(control), entries(far), entries(lab)) == (["grace"], [], ["grace"])
    assert "no crontab" in far.execute("crontab", "-u", "ada", "-l").stderr


def test_a_host_refuses_entries_that_are_for_another(network):
    far = add_host(network, "far", "ada")
    far.write("/etc/agentctl/host.yaml", "name: near\n")
    done = apply_manifest(network.control, {"ada": {"host": "far"}})
    assert (done.returncode, done.json()["errors"][0]["code"]) == (1, "not_enrolled")
    assert entries(far) == []


def test_an_admin_that_is_removed_or_moved_loses_its_rights_on_its_host(network):
    control, far = network.control, add_host(network, "far", "boss", "chief", "ada")
    far.start_agentd()
    admin = {"host": "far", "admin": True}
    agents = {"boss": admin, "chief": admin, "ada": {"host": "far"}}
    assert apply_manifest(control, agents).returncode == 0

    for login, words in (("boss", ["remove", "boss"]), ("chief", ["unset", "chief", "host"])):
        assert far.run("mem", "ada", user=far.account(login)).returncode == 0
        assert control.sudo("agents", *words).returncode == 0
        assert far.run("mem", "ada", user=far.account(login)).returncode == 3
    assert (entries(control), entries(far)) == (["ada", "chief"], ["ada"])
    assert far.path("/home/boss/.config/agentctl/env").exists()

    far.stop(far.sshd)
    done = control.sudo("agents", "remove", "ada")
    assert (done.returncode, done.json()["errors"][0]["code"]) == (4, "copy_remains")
    assert "on that host, run `sudo agentctl agents remove ada`" in done.stderr
    assert (entries(control), entries(far)) == (["chief"], ["ada"])
    assert (far.sudo("agents", "remove", "ada").returncode, entries(far)) == (0, [])

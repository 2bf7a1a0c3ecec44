"""`hosts import`, with the real ansible-inventory."""

import json
import shutil

import pytest

from tests.support.system import require

INVENTORY = """\
lone
[web]
web[1:2] ansible_user=deploy
db ansible_host=192.0.2.5 ansible_port=2222
[lab]
inner ansible_ssh_common_args='-J gate'
templated ansible_host="{{ inventory_hostname }}.lan"
here ansible_connection=local
option ansible_host=-oProxyCommand=true
Lone
[site:children]
web
"""


@pytest.fixture(autouse=True)
def ansible():
    require(shutil.which("ansible-inventory"), "Ansible")


def outcomes(box, *words):
    return {item["host"]: item["outcome"] for item in box.run("hosts", "import", *words).items}


def routes(box):
    fields = ("address", "port", "ssh_user", "transport")
    return {e["name"]: tuple(map(e.get, fields)) for e in box.run("hosts", "list").items}


def test_hosts_come_with_their_routes_and_what_cannot_be_used_is_named(box):
    inventory = box.write("inventory.ini", INVENTORY.replace("\n", "\r\n"))

    items = box.run("hosts", "import", inventory).items

    assert routes(box) == {
        "Lone": ("Lone", None, None, "paramiko"),
        "db": ("192.0.2.5", 2222, None, "paramiko"),
        "inner": ("inner", None, None, "openssh"),
        "web1": ("web1", None, "deploy", "paramiko"),
        "web2": ("web2", None, "deploy", "paramiko"),
    }
    skipped = {item["host"]: item["note"] for item in items if item["outcome"] == "skipped"}
    causes = {"here": "not SSH", "lone": "case", "option": "one word", "templated": "template"}
    assert skipped.keys() == causes.keys()
    assert all(cause in skipped[name] for name, cause in causes.items())


def test_a_group_is_previewed_and_an_operators_own_keys_stay(box):
    inventory = box.write("inventory.ini", INVENTORY)
    box.write(box.root / "etc/hosts/db.yaml", "# by hand\ntransport: openssh\nport: 22\n")
    planned = {"db": "updated", "web1": "added", "web2": "added"}

    assert outcomes(box, inventory, "--group", "site", "--dry-run") == planned
    assert routes(box) == {"db": ("db", 22, None, "openssh")}
    assert outcomes(box, inventory, "--group", "site") == planned
    assert set(outcomes(box, inventory, "--group", "site").values()) == {"unchanged"}
    assert routes(box)["db"] == ("192.0.2.5", 2222, None, "openssh")


def test_an_inventory_may_be_a_program(box):
    listing = {"g": ["a"], "_meta": {"hostvars": {"a": {"ansible_host": "192.0.2.9"}}}}
    program = box.write("inventory", f"#!/bin/sh\necho '{json.dumps(listing)}'\n")
    program.chmod(0o755)

    assert outcomes(box, program) == {"a": "added"}
    assert routes(box)["a"][0] == "192.0.2.9"


def test_a_bad_inventory_or_group_is_refused_and_adds_nothing(box):
    broken = box.run("hosts", "import", box.write("broken.ini", "[[[\n"))
    mistyped = box.run("hosts", "import", box.write("good.ini", INVENTORY), "--group", "webs")

    assert (broken.returncode, mistyped.returncode) == (2, 2)
    assert "broken.ini" in broken.stderr and "did you mean 'web'" in mistyped.stderr
    assert routes(box) == {}

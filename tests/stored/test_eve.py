"""What 0.2.0's modules logged in the real Eve still opens, and is still known as whose it was."""

import json
import shutil

import pytest

from tests.stored.samples import STORED
from tests.support.eve import OWNER, write_project
from tests.support.learning import learner_of

DATA = ".local/share/agentctl/eve"
EVER = ("--since", "2020-01-01")


@pytest.fixture
def old(box):
    shutil.copytree(STORED / "0.2.0/home" / DATA, box.home / DATA)
    write_project(box)
    entry = {"runtime": "eve", "workspace": str(box.workspace), "owner": OWNER}
    box.write(".config/agentctl/self.yaml", json.dumps(entry | {"dream_schedule": "off"}))
    return box


def test_each_kind_of_line_is_read(old):
    found = old.run("sessions", "self", "grep", "rows|Monday").items
    assert sorted((it["role"], it["text"].strip()) for it in found) == [
        ("assistant", "echo 7 rows"),
        ("tool", "7 rows"),
        ("user", "Count the rows."),
        ("user", "Move on Monday."),
    ]
    assert old.run("sessions", "self", "grep", "once more", "--role", "system").items
    assert "drop_table" in str(old.run("sessions", "self", "perms", *EVER).items)
    assert old.run("usage", "self", *EVER).items[0]["output_tokens"] == 6 * 56


@pytest.mark.parametrize("deleted", ["sessions", "speakers"])
def test_a_shared_session_is_known_by_its_log_and_by_its_mark(old, deleted):
    (shared,) = old.run("sessions", "self", "grep", "Monday").items
    shutil.rmtree(old.home / DATA / deleted)
    assert learner_of(old).barred_sessions() == {shared["session_id"]}


def test_a_newer_log_is_named_and_not_read(old):
    (path,) = (old.home / DATA / "sessions/several").iterdir()
    path.write_text(path.read_text().replace('"schema":1', '"schema":2'))
    answer = old.run("sessions", "self", "grep", "Monday").json()
    (warning,) = answer["warnings"]
    assert answer["items"] == [] and f"not read: {path}" in warning["message"]


@pytest.mark.parametrize("flags", [(), ("--remove",)])
def test_newer_settings_are_named_and_left_as_they_are(old, flags):
    assert old.run("apply", "self").returncode == 0
    path = old.write(f"{DATA}/settings.json", newer := '{"schema": 2, "reshaped": {}}')

    done = old.run("apply", "self", *flags)

    assert done.returncode and f"{path} is from a newer agentctl" in done.stdout + done.stderr
    assert path.read_text() == newer

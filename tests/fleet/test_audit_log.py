"""The audit log: what it cuts, and the shipped rule under the real logrotate."""

import bz2
import gzip
import json
import lzma
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agentctl.core.problems import Problems
from agentctl.fleet import audit
from agentctl.fleet.access import Caller
from agentctl.verbs.queries import ListSkills
from tests.support.system import require_root_and

RULE = Path(__file__).parents[2] / "packaging/logrotate/agentctl"
CALLER = Caller(name="ada", uid=1000)


@pytest.fixture
def log(tmp_path, monkeypatch):
    (tmp_path / "log").mkdir(mode=0o755)
    monkeypatch.setenv("AGENTCTL_AUDIT_LOG", str(path := tmp_path / "log/audit.jsonl"))
    return path


def record(reason, **more):
    audit.record("denied", CALLER, "daemon", reason=str(reason), **more)


def read(since=None, keep=None):
    met = Problems("self")
    found = audit.entries(met, since=since, agent=None, caller=None, decision=None, keep=keep)
    return [entry.reason for entry in found], met.all


def rotate(log, more=""):
    require_root_and("logrotate")
    rule = log.parent.with_name("rule")
    text = RULE.read_text().replace("/var/log/agentctl/audit.jsonl", str(log))
    rule.write_text(text.replace("    weekly", f"    weekly\n{more}"))
    rule.chmod(0o644)
    subprocess.run(["logrotate", "-f", "-s", rule.with_name("state"), rule], check=True)


def lines(*days):
    fields = {"decision": "denied", "caller": "ada", "uid": 1}
    entries = ({**fields, "at": f"2020-01-{n:02}T00:00:00.000Z", "reason": str(n)} for n in days)
    return "".join(f"{json.dumps(entry)}\n" for entry in entries).encode()


def test_what_was_cut_is_marked(log):
    record("x" * 300, query=ListSkills(since="y " * 500), agents=[f"a{n}" for n in range(25)])
    line = json.loads(log.read_text())
    assert line["cut"] == {"agents": 25, "options.since": 1000}
    assert line["options"]["since"].endswith("… [cut from 1000 characters]")
    assert (len(line["options"]["since"]), line["reason"]) == (300, "x" * 300)


def test_no_line_is_lost_while_it_rotates_and_operators_can_read_every_file(log):
    require_root_and("logrotate")
    record(written := 0)
    with ThreadPoolExecutor() as pool:
        rotating = pool.submit(lambda: [rotate(log) for _ in range(12)])
        while not rotating.done():
            record(written := written + 1)
        rotating.result()
    record(written := written + 1)
    rotate(log, "dateext")
    assert read() == ([str(n) for n in range(written, -1, -1)], [])
    assert log.exists() and log.with_name("audit.jsonl.2.gz").exists()
    kept = {(it.owner(), it.group(), it.stat().st_mode & 0o777) for it in log.parent.iterdir()}
    assert kept == {("root", "daemon", 0o640)}


def test_every_kind_of_rotated_file_is_read_in_order_and_once(log):
    for ending, content in {
        "": lines(9),
        "-20200108": lines(7, 8),
        "-20200108.gz": gzip.compress(lines(7, 8))[:30],
        "-2020-01-06.xz": lzma.compress(lines(5, 6)),
        ".2.bz2": bz2.compress(lines(3, 4)),
        ".10.gz": gzip.compress(lines(1, 2)),
        ".bak": lines(9),
    }.items():
        Path(f"{log}{ending}").write_bytes(content)
    assert read() == (list("987654321"), [])
    assert read(keep=4) == (list("9876"), [])


@pytest.mark.parametrize("ending", [".2.gz", ".2.xz", ".2.bz2", ".2.zst"])
def test_a_file_that_cannot_be_unpacked_is_an_error_only_when_it_is_needed(log, ending):
    log.write_bytes(lines(5))
    Path(f"{log}.1").write_bytes(lines(3, 4))
    (damaged := Path(f"{log}{ending}")).write_bytes(gzip.compress(lines(1, 2))[:30])
    os.utime(damaged, (0, 0))
    assert read(since="2020-01-04") == (["5", "4"], [])
    assert read(keep=3) == (["5", "4", "3"], [])
    found, (error,) = read()
    assert found == ["5", "4", "3"] and str(damaged) in error.message and error.hint

"""A new process loads only what its command needs, and whatever it put off still works."""

import subprocess
import sys

from tests.support.sandbox import Sandbox

NEEDLESS = {
    *("difflib", "genai_prices", "hyperscan", "json", "paramiko", "pydantic", "regex", "rich"),
    *("shellingham", "shutil", "sqlite3", "subprocess", "tabulate", "yaml"),
}
AFTERWARDS = """
from agentctl.cli.libraries import import_leanly
import_leanly()
import typer, typer.core, typer.main
assert typer.core.get_close_matches("gerp", ["grep", "list"], n=1) == ["grep"]
assert typer.get_terminal_size().columns
import subprocess, typing_extensions
assert subprocess.__file__ and typer.main.subprocess.run is subprocess.run
"""


def test_a_grep_for_plain_text_loads_no_library_that_it_does_not_use(tmp_path):
    box = Sandbox(tmp_path)
    record = '{"type":"user","uuid":"u","message":{"content":"a pear"}}\n'
    box.write(".claude/projects/-srv/s.jsonl", record)

    done = box.run("sessions", "self", "grep", "pear", env={"PYTHONPROFILEIMPORTTIME": "1"})

    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert [hit["text"] for hit in done.json()["items"]] == ["a pear"]
    assert "typer" in loaded
    assert loaded & NEEDLESS == set()


def test_a_module_that_was_put_off_is_loaded_when_it_is_used():
    subprocess.run([sys.executable, "-c", AFTERWARDS], check=True)

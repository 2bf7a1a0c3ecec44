"""One developer, with only `~/.claude`, types the README's lines on learning just as they stand."""

import re
import shlex
from pathlib import Path

from tests.support.cron import Cron
from tests.support.dreaming import ANCHOR, files_of, memory_reply
from tests.support.sandbox import REPO

OWN_FOLDERS = (".local/state/agentctl", ".cache/agentctl", ".config/agentctl")
THEIR_LINE = b"0 5 * * * make backup\n"


def readme_lines():
    section = (REPO / "README.md").read_text().partition("## Learning")[2]
    block = re.search(r"(?s)```sh\n(.*?)```", section)[1].replace("NAME", "append-only")
    return [shlex.split(line, comments=True)[1:] for line in block.splitlines()]


def test_learning_is_turned_on_shows_a_lesson_and_leaves_nothing(machine, runtimes, model_server):
    cron, account = Cron(machine), machine.add_user("dev")
    claude, home = runtimes.for_user(machine, account, "claude"), Path(account.pw_dir)
    cron.install(account, THEIR_LINE)
    model_server.script(claude.bash("true"), "I edited 0001.sql.", "Understood.")
    claude.prompt("Add a currency")
    claude.prompt(f"No, {ANCHOR}.", "--continue")
    note = {"kind": "memory", "title": "Append only", "idea": "Add one.", "anchor": ANCHOR}
    model_server.script({"candidates": [note]}, when="<already_noted>")
    model_server.script(memory_reply(), when="<candidate>")
    before, shown = files_of(home), {}

    for words in readme_lines():
        done = cron.run(*words, "-o", "table", user=account)
        assert done.returncode == 0, (words, done.stdout, done.stderr)
        shown[words[0]] = done.stdout

    assert "composed" in shown["candidates"] and re.search(r"\bok\b", shown["status"])
    assert cron.table(account) == THEIR_LINE
    left = {
        path: text
        for path, text in files_of(home).items()
        if not str(path.relative_to(home)).startswith(OWN_FOLDERS)
    }
    changed = {str(path.relative_to(home)) for path, _ in left.items() ^ before.items()}
    # Claude Code keeps its own notes of each start.
    assert {it for it in changed if not re.search(r"\.claude\.json|/plugins/", it)} == set()

"""Claude Code's files in a scratch home: the transcripts it writes, and the lessons it loads.

Nothing here asks agentctl, so a lesson that was put in the wrong place does not count.
"""

import re
import uuid
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.support import transcripts

INDEX_LINES, INDEX_BYTES = 200, 25_000
_FRONT_MATTER = re.compile(r"\A---\n(.*?)\n---\n", re.DOTALL)


class Loaded(NamedTuple):
    path: Path
    name: str
    shown: str
    # What the agent sees only if it opens the file.
    body: str = ""

    @property
    def text(self):
        return f"{self.shown}\n{self.body}".strip()


def folder_of(home, project):
    return home / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(home / project))


def write_session(home, session, number, end):
    """Ids depend only on `number`, so that prompts are the same from run to run."""
    records = []
    for step, turn in enumerate(session.turns):
        if turn.run:
            id = f"toolu_{number:02}{step:02}"
            records.append(transcripts.call(id, "Bash", {"command": turn.run}))
            output = f"Exit code 1\n{turn.error}" if turn.error else turn.output
            records.append(transcripts.result(id, output, is_error=bool(turn.error)))
        else:
            said = transcripts.user(turn.person) if turn.person else transcripts.reply(turn.agent)
            records.append(said)
    id, parent = _id(number), None
    for step, record in enumerate(records):
        at = transcripts.iso(end - timedelta(milliseconds=10 * (len(records) - step)))
        record.update(uuid=_id(number, step), parentUuid=parent, sessionId=id, timestamp=at)
        record.update(cwd=str(home / session.project), isSidechain=False)
        parent = record["uuid"]
    path = folder_of(home, session.project) / f"{id}.jsonl"
    _append(path, b"".join(map(transcripts.line, records)).decode())


def write_reference(home, reference):
    if not reference.project:
        _append(home / ".claude/rules/preference.md", f"{reference.text}\n")
        return
    memory = folder_of(home, reference.project) / "memory"
    _append(memory / "house-rule.md", f"{reference.text}\n")
    _append(memory / "MEMORY.md", f"- [house-rule](house-rule.md) — {reference.text}\n")


def loaded(home, project):
    """What a session that starts in the project is given."""
    roots = (home / ".claude", home / project / ".claude")
    rules = [path for root in roots for path in (root / "CLAUDE.md", *_all(root, "rules/**/*.md"))]
    for path in (*rules, home / project / "CLAUDE.md"):
        fields, body = _parts(path)
        # A rule with `paths` waits until a matching file is read.
        if body and "paths" not in fields:
            yield Loaded(path, path.stem, body)
    index = folder_of(home, project) / "memory/MEMORY.md"
    text = index.read_bytes()[:INDEX_BYTES].decode(errors="ignore") if index.exists() else ""
    for line in filter(str.strip, text.splitlines()[:INDEX_LINES]):
        link = re.search(r"\]\((.+?\.md)\)", line)
        path = index.parent / link[1] if link else index
        yield Loaded(path, path.stem, line, _parts(path)[1] if link else "")
    for path in (path for root in roots for path in _all(root, "skills/*/SKILL.md")):
        (fields, body), name = _parts(path), path.parent.name
        yield Loaded(path, name, f"- skill {name}: {fields.get('description', '')}", body)


def _parts(path):
    text = path.read_text("utf-8") if path.exists() else ""
    head = _FRONT_MATTER.match(text)
    return (
        (yaml.safe_load(head[1]) or {}, text[head.end() :].strip()) if head else ({}, text.strip())
    )


def _all(root, pattern):
    return sorted(root.glob(pattern))


def _id(*numbers):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(numbers)))


def _append(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(text)

"""A control host with a ledger and no homes, and skills to put in its library."""

import json

from agentctl.store.library.records import Library


def skill_text(name="release-notes", body="List the merged changes."):
    return (
        f"---\nname: {name}\ndescription: Writes the notes. Use it at a release.\n---\n\n{body}\n"
    )


class Desk:
    def __init__(self, box):
        self.box, self.labels = box, {}
        self.config = box.root / "etc"
        self.folder = self.skill()

    def skill(self, body="List the merged changes.", name="release-notes"):
        return self.box.write(self.box.workspace / name / "SKILL.md", skill_text(name, body)).parent

    def hire(self, *names, team="billing", runtime="claude", **fields):
        for name in names:
            self.labels[name] = {"team": team}
            entry = {"schema": 1, "runtime": runtime, "labels": self.labels[name], **fields}
            self.box.write(self.config / f"agents/{name}.yaml", json.dumps(entry))

    def ok(self, *words):
        done = self.box.run("library", *words)
        assert done.returncode == 0, done.stderr
        return done.json()

    def refused(self, *words):
        """What it said. Nothing may have been stored."""
        before = self.stored()
        done = self.box.run("library", *words)
        assert done.returncode in (1, 2), done.stdout
        assert "unexpected" not in done.stderr and self.stored() == before
        return done.stderr

    def stored(self):
        files = [*self.config.glob("library/**/*.json"), *self.config.glob("audit.jsonl")]
        return {path: path.read_bytes() for path in files}

    def given(self):
        """The last line of the main file that each agent is to have."""
        library = Library(self.config)
        assert not library.broken
        return {
            agent: copy.files[0].content.decode().splitlines()[-1]
            for agent, labels in self.labels.items()
            for copy in library.copies_for(agent, labels)
        }

    def files(self):
        [copy] = Library(self.config).copies_for("ada", {"team": "billing"})
        return {file.path: (file.content, file.is_executable) for file in copy.files}

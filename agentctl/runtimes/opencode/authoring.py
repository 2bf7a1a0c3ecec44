"""Where opencode loads learned skills and memory from."""

from collections.abc import Iterator
from pathlib import Path

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.authoring import NoPlace, Note
from agentctl.runtimes.marked_block import BlockAuthoring, notes_in
from agentctl.runtimes.opencode import root
from agentctl.runtimes.opencode.knowledge import user_instructions


class OpencodeAuthoring(BlockAuthoring):
    def skills_folder(self, home: Home) -> Path:
        return root(home) / "skills"

    def notes(self, home: Home, problems: Problems) -> Iterator[Note]:
        return notes_in(root(home) / "AGENTS.md", problems)

    def note_path(self, home: Home, name: str, cwd: str | None, problems: Problems) -> Path:
        path = root(home) / "AGENTS.md"
        if (loaded := user_instructions(home)) not in (None, path):
            raise NoPlace(
                f"cannot make {path}: opencode would then stop loading {loaded}",
                hint="make that file yourself, with a copy of what opencode should keep",
            )
        return path

"""The descriptions that Codex cut. It records the listing that each session was shown."""

import re
from collections.abc import Iterator, Sequence
from operator import attrgetter

from agentctl.core.events import strings_in
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.checkup import Concern, early_record, edit, some_names
from agentctl.runtimes.codex import root
from agentctl.runtimes.codex.sessions import CodexSessions
from agentctl.runtimes.knowledge import Skill

_ENTRY = re.compile(r"^- (.+?): (.*?) ?\(file: [^\n]*\)$", re.MULTILINE)


def concerns(home: Home, skills: Sequence[Skill], problems: Problems) -> Iterator[Concern]:
    sessions = (it for it in CodexSessions().transcripts(home, problems) if not it.is_subagent)
    if not (latest := max(sessions, key=attrgetter("mtime"), default=None)):
        return
    record = early_record(latest.path, b"<skills_instructions>", problems)
    listed = dict(_ENTRY.findall("\n".join(text for _, text in strings_in(record))))
    cut = [
        skill
        for skill in skills
        if skill.name in listed and skill.document.modified < latest.mtime
        if len(listed[skill.name]) < _length_of(skill)
    ]
    # Its default. No description is too short for that.
    if cut and not any(listed.values()):
        yield Concern(
            "skills",
            f"codex's latest session was shown no description of {some_names(cut)}",
            "set `omit_skill_descriptions = false` under `[features]`, with "
            + edit(root(home) / "config.toml"),
        )
    elif cut:
        yield Concern(
            "skills",
            f"codex's latest session cut the description of {some_names(cut)}",
            f"keep fewer skills, or shorten them, as with {edit(cut[0].document.path)}",
        )


def _length_of(skill: Skill) -> int:
    return len(" ".join(skill.document.fields.get("description", "").split()))

"""The descriptions that Hermes's index of skills cuts."""

from collections.abc import Iterator, Sequence

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.checkup import Concern, edit, some_names
from agentctl.runtimes.hermes.knowledge import INDEX_CHARS
from agentctl.runtimes.knowledge import Skill


def concerns(home: Home, skills: Sequence[Skill], problems: Problems) -> Iterator[Concern]:
    cut = [
        skill
        for skill in skills
        if not (skill.curated and skill.curated.state == "archived")
        and len(skill.document.fields.get("description", "").strip()) > INDEX_CHARS
    ]
    if cut:
        yield Concern(
            "skills",
            f"hermes shows only {INDEX_CHARS} characters of the description of {some_names(cut)}",
            f"say first when to use it, with {edit(cut[0].document.path)}",
        )

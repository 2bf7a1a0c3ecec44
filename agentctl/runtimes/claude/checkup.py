"""The descriptions that Claude Code cut. It records the listing that each session was shown."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.checkup import Concern, early_record, edit, some_names
from agentctl.runtimes.claude import root
from agentctl.runtimes.claude.knowledge import merged, settings_scopes
from agentctl.runtimes.claude.sessions import ClaudeSessions
from agentctl.runtimes.knowledge import Skill
from agentctl.runtimes.settings import as_object, as_text


def concerns(home: Home, skills: Sequence[Skill], problems: Problems) -> Iterator[Concern]:
    sessions = (it for it in ClaudeSessions().transcripts(home, problems) if not it.is_subagent)
    if not (latest := max(sessions, key=attrgetter("mtime"), default=None)):
        return
    record = early_record(latest.path, b'"type":"skill_listing"', problems)
    entries = f"\n{as_text(as_object(record.get('attachment')).get('content'))}".split("\n- ")
    listed = {name: text for name, _, text in (it.partition(": ") for it in entries)}
    overrides = merged(settings_scopes(home, problems), "skillOverrides")
    shown = [
        (skill, listed[skill.name], description)
        for skill in skills
        if skill.name in listed and skill.name not in overrides
        if (description := skill.document.fields.get("description"))
        if skill.document.modified < latest.mtime
    ]
    if bare := [skill for skill, text, _ in shown if not text]:
        yield Concern(
            "skills",
            f"claude's latest session had no room for the description of {some_names(bare)}",
            "raise `skillListingBudgetFraction` from 0.01 to 0.05, with "
            + edit(root(home) / "settings.json"),
        )
    if cut := [skill for skill, text, whole in shown if text[-1:] == "…" != whole[-1:]]:
        yield Concern(
            "skills",
            f"claude's latest session cut the description of {some_names(cut)}",
            f"shorten it, with {edit(cut[0].document.path)}",
        )

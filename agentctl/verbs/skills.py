"""`skills`: each runtime's skills, as that runtime would find them."""

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.core.times import from_epoch
from agentctl.runtimes import runtimes_of
from agentctl.runtimes.knowledge import Skill
from agentctl.verbs.queries import ListSkills
from agentctl.verbs.rows import SkillRow


def run(home: Home, query: ListSkills, problems: Problems) -> list[SkillRow]:
    rows = []
    with problems.until_timeout():
        for runtime in runtimes_of(home):
            for skill in runtime.knowledge.skills(home, problems):
                rows.append(_row(home, runtime.name, skill))
    rows = [
        row
        for row in rows
        if row.modified >= (query.since or "") and query.state in (None, row.state)
    ]
    if query.usage and rows:
        from agentctl.verbs.usage import add_usage

        add_usage(home, rows, problems)
    # Last, because uses are found by the real name and path.
    if query.redact:
        for row in rows:
            row.name, row.path = redact(row.name), redact(row.path)
            row.description = row.description and redact(row.description)
    return rows


def _row(home: Home, runtime: str, skill: Skill) -> SkillRow:
    document = skill.document
    return SkillRow(
        agent=home.agent,
        runtime=runtime,
        name=skill.name,
        description=document.fields.get("description"),
        path=str(document.path),
        modified=from_epoch(document.modified),
        created_by=document.created_by,
        state="active" if document.created_by else None,
        pinned=False,
    )

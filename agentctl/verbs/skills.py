"""`skills`: each runtime's skills, as that runtime would find them."""

from collections.abc import Iterator

from agentctl.core.errors import Unreadable
from agentctl.core.files import read_bytes
from agentctl.core.frontmatter import MAX_FILE_BYTES, read_document
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.core.times import from_epoch
from agentctl.runtimes import runtimes_of
from agentctl.runtimes.folders import Walk
from agentctl.runtimes.knowledge import SKILL_FILE, Skill
from agentctl.store.skill_states import archive_dir, standings
from agentctl.verbs.queries import ListSkills
from agentctl.verbs.rows import SkillRow


def run(home: Home, query: ListSkills, problems: Problems) -> list[SkillRow]:
    rows = []
    is_archive = query.state == "archived"
    with problems.until_timeout():
        for runtime in runtimes_of(home):
            if is_archive:
                skills = archived_skills(home, runtime.name, problems)
            else:
                skills = runtime.knowledge.skills(home, problems)
            for skill in skills:
                rows.append(_row(home, runtime.name, skill, is_archive))
    if learned := [row for row in rows if row.state == "active"]:
        _add_states(home, learned, problems)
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


def archived_skills(home: Home, runtime: str, problems: Problems) -> Iterator[Skill]:
    """Oldest first."""
    walk = Walk(problems)
    for batch in walk.enter(archive_dir(home.path, runtime)):
        for folder in walk.enter(batch):
            with problems.reading(folder):
                if not folder.name.endswith(".moving"):
                    yield Skill(folder.name, read_document(folder / SKILL_FILE))


def _row(home: Home, runtime: str, skill: Skill, is_archived: bool) -> SkillRow:
    document = skill.document
    return SkillRow(
        agent=home.agent,
        runtime=runtime,
        name=skill.name,
        description=document.fields.get("description"),
        path=str(document.path),
        modified=from_epoch(document.modified),
        created_by=document.created_by,
        state="archived" if is_archived else "active" if document.created_by else None,
        pinned=False,
    )


def _add_states(home: Home, rows: list[SkillRow], problems: Problems) -> None:
    from agentctl.store.changes import version_of, written_versions

    written = {str(path): it for path, it in written_versions(home.path, problems).items()}
    known = standings(home.path, problems)
    for row in rows:
        if standing := known.get((row.runtime, row.name)):
            row.pinned, row.state = standing.pinned, "stale" if standing.stale else "active"
        try:
            if row.path in written and written[row.path] != version_of(
                read_bytes(row.path, MAX_FILE_BYTES)
            ):
                row.state = None
        except (OSError, Unreadable) as error:
            problems.cannot_read(row.path, error)

"""`skills`: each runtime's skills, as that runtime would find them."""

import os
from collections.abc import Iterator
from pathlib import Path

from agentctl.core.errors import Unreadable
from agentctl.core.figures import estimated_tokens
from agentctl.core.files import read_bytes
from agentctl.core.frontmatter import MAX_FILE_BYTES, read_document
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.core.times import from_epoch
from agentctl.runtimes import folders_of, runtimes_of
from agentctl.runtimes.folders import Walk, real
from agentctl.runtimes.knowledge import SKILL_FILE, Skill, has_added_files
from agentctl.runtimes.table import Runtime
from agentctl.store.journal.skill_states import archive_dir, standings
from agentctl.store.library import held_path
from agentctl.verbs.queries import ListSkills
from agentctl.verbs.rows import SkillRow


def run(home: Home, query: ListSkills, problems: Problems) -> list[SkillRow]:
    rows = []
    found: dict[tuple[str, str], Skill] = {}
    is_archive = query.state == "archived"
    with problems.until_timeout():
        for runtime in runtimes_of(home):
            for skill in archived_skills(home, runtime.name, problems) if is_archive else ():
                rows.append(_row(home, runtime.name, skill, is_archived=True))
                found[runtime.name, rows[-1].path] = skill
            for skill in _loaded(runtime, home, problems):
                row = _row(home, runtime.name, skill, is_archived=False)
                if (row.state == "archived") == is_archive:
                    rows.append(row)
                    found[row.runtime, row.path] = skill
    if is_archive:
        _hide_withdrawn(home, rows, problems)
    if os.path.lexists(held_path(home.path)):
        _mark_copies(home, rows, problems)
    if learned := [row for row in rows if row.state == "active" and not row.aged_by]:
        _add_states(home, learned, problems)
    rows = [
        row
        for row in rows
        if row.modified >= (query.since or "") and query.state in (None, row.state)
    ]
    if (query.usage or home.narrowing.splits_a_runtime) and rows:
        from agentctl.verbs.skill_uses import add_usage

        add_usage(home, rows, problems)
        for row in rows:
            skill = found[row.runtime, row.path]
            # A runtime's own counter knows no project, and no time but the last.
            if not home.narrowing.splits_a_runtime:
                row.uses = max(row.uses or 0, skill.uses)
                row.last_used = max(row.last_used or "", skill.last_used) or None
            _add_cost(row, skill)
    # Last, because uses are found by the real name and path.
    if query.redact:
        for row in rows:
            row.name, row.path = redact(row.name), redact(row.path)
            row.description = row.description and redact(row.description)
            row.jobs = row.jobs and [redact(name) for name in row.jobs]
    return rows


def _add_cost(row: SkillRow, skill: Skill) -> None:
    fields = skill.document.fields if skill.is_read_whole else {}
    front = "".join(f"{key}: {value}\n" for key, value in fields.items())
    row.listing_tokens = estimated_tokens(skill.listing)
    row.body_tokens = estimated_tokens(front + skill.document.body)
    row.loaded_tokens = row.body_tokens * (row.uses or 0)


def _loaded(runtime: Runtime, home: Home, problems: Problems) -> Iterator[Skill]:
    """One that two of the runtime's folders load, such as a project's, comes once."""
    first, *others = folders_of(runtime, home, problems)
    earlier: list[Path] = []
    for skill in runtime.knowledge.skills(first, problems):
        earlier.append(skill.document.path)
        yield skill
    met = set(map(real, earlier)) if others else set()
    for skill in (it for folder in others for it in runtime.knowledge.skills(folder, problems)):
        if (path := real(skill.document.path)) not in met:
            met.add(path)
            yield skill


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
    row = SkillRow(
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
    if curated := skill.curated:
        row.state, row.pinned, row.aged_by = curated.state, curated.pinned, runtime
        row.created_by = "agent" if curated.is_agents else row.created_by
    return row


def _mark_copies(home: Home, rows: list[SkillRow], problems: Problems) -> None:
    from agentctl.runtimes.copies import Copies

    copies = Copies.of(home.path, problems)
    for row in rows:
        for copy in copies.in_file(row.path):
            row.library_version, row.created_by = copy.version, None
            row.state = row.state if row.aged_by else None


def _hide_withdrawn(home: Home, rows: list[SkillRow], problems: Problems) -> None:
    """The name stays, since `curate` knows a skill by it."""
    from agentctl.store.withdrawn import HIDDEN, Withdrawn

    lessons = Withdrawn(home.path, problems).lessons
    for row in rows:
        if ("skill", row.runtime, row.name) in lessons:
            row.description = HIDDEN


def _add_states(home: Home, rows: list[SkillRow], problems: Problems) -> None:
    from agentctl.store.journal.changes import version_of, written_versions

    written = {str(path): it for path, it in written_versions(home.path, problems).items()}
    known = standings(home.path, problems)
    for row in rows:
        if standing := known.get((row.runtime, row.name)):
            row.pinned, row.state = standing.pinned, "stale" if standing.stale else "active"
        try:
            if has_added_files(Path(row.path)) or (
                row.path in written
                and written[row.path] != version_of(read_bytes(row.path, MAX_FILE_BYTES))
            ):
                row.state = None
        except (OSError, Unreadable) as error:
            problems.cannot_read(row.path, error)

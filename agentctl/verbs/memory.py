"""`mem`: the instructions that an agent is given, and the notes that it keeps."""

import os
from collections.abc import Callable, Iterator

from agentctl.core.frontmatter import Document, read_document
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.core.times import from_epoch
from agentctl.runtimes import folders_of, runtimes_of
from agentctl.store.library import held_path
from agentctl.verbs.queries import ListMemory
from agentctl.verbs.rows import MemoryRow

_USUAL_TYPES = ("user", "feedback", "project", "reference", "instructions", "index")


def run(home: Home, query: ListMemory, problems: Problems) -> list[MemoryRow]:
    matches = _matcher(query, problems)
    rows = []
    with problems.until_timeout():
        for row in _every_file(home, problems):
            if row.modified < (query.since or ""):
                continue
            kind = redact(row.type) if row.type and query.redact else row.type
            if query.type and (kind or "").casefold() != query.type.strip().casefold():
                continue
            if matches(row):
                rows.append(_redacted(row) if query.redact else row)
    return rows


def _matcher(query: ListMemory, problems: Problems) -> Callable[[MemoryRow], bool]:
    if query.grep is None:
        return lambda _: True
    from agentctl.search.guessing import note_a_secrets_prefix, tell_of_hidden
    from agentctl.search.masking import Masked
    from agentctl.search.pattern import Pattern

    pattern = Pattern(query.grep)
    if query.redact:
        note_a_secrets_prefix(pattern, problems)

    def matches(row: MemoryRow) -> bool:
        texts = [text for text in (row.name, row.description, row.body) if text]
        if any(pattern.search(Masked(text, redact=query.redact).text) for text in texts):
            return True
        if problems.is_for_owner and any(map(pattern.search, texts)):
            tell_of_hidden(problems)
        return False

    return matches


def _every_file(home: Home, problems: Problems) -> Iterator[MemoryRow]:
    """A file that two runtimes load, or that two links lead to, comes once."""
    met, copies = set(), None
    if os.path.lexists(held_path(home.path)):
        from agentctl.runtimes.copies import Copies

        copies = Copies.of(home.path, problems)
    for runtime in runtimes_of(home):
        folders = folders_of(runtime, home, problems)
        for file in (it for each in folders for it in runtime.knowledge.memory(each, problems)):
            problems.check_deadline()
            if (real := os.path.realpath(file.path)) in met:
                continue
            met.add(real)
            with problems.reading(file.path):
                row = _row(home, runtime.name, read_document(file.path), file.type)
                if copies and (held := copies.in_file(file.path)):
                    row.library, row.created_by = [it.name for it in held], None
                yield row


def _row(home: Home, runtime: str, document: Document, fixed_type: str | None) -> MemoryRow:
    kind = fixed_type or document.stamp("type")
    return MemoryRow(
        agent=home.agent,
        runtime=runtime,
        name=document.fields.get("name", document.path.name),
        type=kind.lower() if kind and kind.lower() in _USUAL_TYPES else kind,
        description=document.fields.get("description"),
        body=document.body,
        path=str(document.path),
        modified=from_epoch(document.modified),
        created_by=document.created_by,
    )


def _redacted(row: MemoryRow) -> MemoryRow:
    row.name, row.body, row.path = redact(row.name), redact(row.body), redact(row.path)
    row.type = row.type and redact(row.type)
    row.description = row.description and redact(row.description)
    return row

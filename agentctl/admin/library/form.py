"""What content must be like to enter the library: loadable by every runtime, with no secret."""

import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.frontmatter import parse_document
from agentctl.core.redaction import find_secrets
from agentctl.learn.lessons.form import MAX_BODY_CHARS, MAX_DESCRIPTION_CHARS, MEMORY_TYPES
from agentctl.store.library.content import BadContent, check_copy
from agentctl.store.library.copies import MAIN_FILE, Copy
from agentctl.store.library.records import Records

_MOST_NAMED = 20


def check_content(copy: Copy, vouched: Collection[str] = ()) -> None:
    """`vouched` has the FILE:LINE of values that only look like secrets."""
    check_copy(copy)
    found = [it for it in _secrets_in(copy) if f"{it.path}:{it.line}" not in vouched]
    published = _published(copy.name) if found else set()
    if found := [it for it in found if it.value not in published]:
        first, places = found[0], [*dict.fromkeys(f"{it.path}:{it.line}" for it in found)]
        more = f", as do {len(places) - 1} more" if places[1:] else ""
        flags = shlex.join(word for it in places[:_MOST_NAMED] for word in ("--vouch", it))
        raise BadInput(
            f"line {first.line} of {first.path} in {copy.name!r} seems to hold a secret "
            f"({first.kind}){more}, and every user can read the library",
            hint=f"keep it in the agents' `env_file`; if it is made up, add `{flags}`",
            code="secret_in_library",
        )
    if fault := next(_faults(copy), None):
        raise BadContent(
            f"cannot take the {copy.kind} {copy.name!r}: {fault}",
            hint=f"correct its {MAIN_FILE[copy.kind]}, and run the command again",
        )


class _Found(NamedTuple):
    path: str
    line: int
    kind: str
    value: str


def _secrets_in(copy: Copy) -> Iterator[_Found]:
    for file in copy.files:
        text, line, position = file.content.decode(errors="replace"), 1, 0
        for start, end, kind in find_secrets(text):
            line, position = line + text.count("\n", position, start), start
            yield _Found(file.path, line, kind, text[start:end])


def _published(name: str) -> set[str]:
    """The values that somebody vouched for in the entry's latest version."""
    records = Records()
    with suppress(AgentctlError):
        entry = records.entry(name)
        return {it.value for it in _secrets_in(records.copy(entry, entry.latest.version))}
    return set()


def _faults(copy: Copy) -> Iterator[str]:
    main = next(file for file in copy.files if file.path == MAIN_FILE[copy.kind])
    text = main.content.decode(errors="replace")
    document, most = parse_document(text, Path(main.path)), MAX_DESCRIPTION_CHARS[copy.kind]
    description = document.strict.get("description", "").strip()
    if document.fault:
        yield document.fault
    if document.strict.get("name") != copy.name:
        yield f"its front matter must say `name: {copy.name}`"
    if not 0 < len(description) <= most:
        yield f"its front matter needs a `description` of 1 to {most:,} characters"
    if not document.body:
        yield "it has no text below its front matter"
    if "<!-- agentctl:" in text:
        yield "it holds agentctl's own markers"
    if copy.kind == "skill":
        return
    if "\n" in description:
        yield "a memory's description is one line"
    if (document.stamp("type") or MEMORY_TYPES[0]) not in MEMORY_TYPES:
        yield f"its `type` must be one of {', '.join(MEMORY_TYPES)}"
    if len(document.body) > MAX_BODY_CHARS["memory"]:
        yield f"its text is over {MAX_BODY_CHARS['memory']:,} characters; make it a skill"

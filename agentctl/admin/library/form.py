"""What content must be like to enter the library: loadable by every runtime, with no secret."""

from collections.abc import Iterator
from pathlib import Path

from agentctl.core.errors import BadInput
from agentctl.core.frontmatter import parse_document
from agentctl.core.redaction import find_secrets
from agentctl.learn.lessons.form import MAX_BODY_CHARS, MAX_DESCRIPTION_CHARS, MEMORY_TYPES
from agentctl.store.library.content import BadContent, check_copy
from agentctl.store.library.copies import MAIN_FILE, Copy


def check_content(copy: Copy) -> None:
    check_copy(copy)
    for file in copy.files:
        text = file.content.decode(errors="replace")
        if secrets := find_secrets(text):
            line = text.count("\n", 0, secrets[0].start) + 1
            raise BadInput(
                f"line {line} of {file.path} in {copy.name!r} seems to hold a secret "
                f"({secrets[0].kind}), and every user can read the library",
                hint="keep it in the agents' `env_file`; in an example, write `<your-key>`",
                code="secret_in_library",
            )
    if fault := next(_faults(copy), None):
        raise BadContent(
            f"cannot take the {copy.kind} {copy.name!r}: {fault}",
            hint=f"correct its {MAIN_FILE[copy.kind]}, and run the command again",
        )


def _faults(copy: Copy) -> Iterator[str]:
    main = next(file for file in copy.files if file.path == MAIN_FILE[copy.kind])
    text = main.content.decode(errors="replace")
    document, most = parse_document(text, Path(main.path)), MAX_DESCRIPTION_CHARS[copy.kind]
    description = document.strict.get("description", "").strip()
    if document.fault:
        is_colon = "mapping values" in document.fault
        yield document.fault + "; put a value that has a colon in quotes" * is_colon
    if document.strict.get("name") != copy.name:
        yield f"its front matter must say `name: {copy.name}`"
    if not 0 < len(description) <= most:
        yield f"its front matter needs a `description` of 1 to {most:,} characters"
    if not document.body:
        yield "it has no text below its front matter"
    if "<!-- agentctl:" in text:
        yield "it holds agentctl's own markers"
    if copy.kind == "skill":
        if "_" in copy.name:
            yield "a skill's name is joined by hyphens, not underscores"
        return
    if "\n" in description:
        yield "a memory's description is one line"
    if (document.stamp("type") or MEMORY_TYPES[0]) not in MEMORY_TYPES:
        yield f"its `type` must be one of {', '.join(MEMORY_TYPES)}"
    if len(document.body) > MAX_BODY_CHARS["memory"]:
        yield f"its text is over {MAX_BODY_CHARS['memory']:,} characters; make it a skill"

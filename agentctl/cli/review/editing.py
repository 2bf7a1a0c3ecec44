"""A draft in the person's own editor. Its file stays until the edit is adopted or dropped."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress

from msgspec.structs import replace

from agentctl.cli.review.queue import Edit
from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.files import MIB, decode_text, too_large
from agentctl.fleet.ssh.login import as_operator
from agentctl.learn.lessons.form import faults_of
from agentctl.store.journal.verdicts import Proposal

MAX_EDIT_BYTES = MIB


def text_of(proposal: Proposal) -> str:
    head = f"name: {proposal.name}\ndescription: {proposal.description}"
    return f"{head}\n\n{proposal.body.strip()}\n"


def parse(text: str, draft: Proposal) -> Proposal:
    """Not YAML, in which a description with a colon or a quote would need escaping."""
    lines = text.lstrip().split("\n")
    fields: dict[str, str] = {}
    while lines and len(fields) < 2:
        key, colon, value = (part.strip() for part in lines.pop(0).partition(":"))
        if key.lower() in ("name", "description") and colon:
            fields[key.lower()] = value
        elif key or colon:
            break
    if len(fields) < 2:
        raise BadInput("it must start with a `name:` line and a `description:` line", hint="")
    body = "\n".join(lines).strip()
    return replace(draft, name=fields["name"], description=fields["description"], body=body)


def edit(draft: Proposal, earlier: Edit | None) -> Edit | None:
    """Runs the editor. None if the text is the draft's own. Raises if there is no edit to keep."""
    path = earlier.path if earlier and os.path.lexists(earlier.path) else _create(draft)
    editor = os.getenv("VISUAL") or os.getenv("EDITOR") or shutil.which("editor") or "vi"
    # As git does, so that the variable may hold options.
    status = subprocess.call(["/bin/sh", "-c", f'{editor} "$1"', "sh", path], **as_operator())
    failed = f"the editor `{editor}` ended with status {status}" if status else None
    try:
        edited = parse(_read(path), draft)
    except AgentctlError as error:
        return Edit(path, None, failed or error.message)
    if edited != parse(text_of(draft), draft):
        return Edit(path, edited, failed or "; ".join(faults_of(edited)) or None)
    discard(path)
    if failed:
        raise AgentctlError(failed, hint="name another in $VISUAL or $EDITOR")
    return None


def discard(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def _create(draft: Proposal) -> str:
    person = as_operator()
    # Under sudo, TMPDIR may be in a home.
    descriptor, path = tempfile.mkstemp(".md", "agentctl-draft-", "/tmp" if person else None)
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(text_of(draft))
        if person:
            os.fchown(descriptor, person["user"], person["group"])
    return path


def _read(path: str) -> str:
    """With the person's rights, since the file may have become a link."""
    command = ["head", "-c", str(MAX_EDIT_BYTES + 1), path]
    done = subprocess.run(command, capture_output=True, **as_operator())
    if done.returncode:
        raise BadInput(done.stderr.decode(errors="replace").strip(), hint="")
    if len(done.stdout) > MAX_EDIT_BYTES:
        raise too_large(path, MAX_EDIT_BYTES)
    return decode_text(done.stdout, path)

"""Having a model propose a small edit, from the training tasks that failed."""

import re
from collections.abc import Sequence

from msgspec.structs import replace
from pydantic import BaseModel

from agentctl.core.redaction import redact
from agentctl.learn.compose.drafting import Text
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.form import faults_of
from agentctl.learn.lessons.persons_file import BadEdit, PersonsFile
from agentctl.learn.tune.replay import Replay
from agentctl.model.call import MAX_PROMPT_CHARS, BadReply, ask_model
from agentctl.model.prompts import instructions, quoted
from agentctl.store.journal.verdicts import Proposal

MOST_EDITS = 4
MOST_EDIT_CHARS = 500
MOST_FAILURES = 20
ATTEMPTS = 2
_SHOWN_CHARS = 1200
# It leaves room to say why a reply was refused.
_PROMPT_CHARS = MAX_PROMPT_CHARS - 4000


class _Edit(BaseModel):
    old: Text = ""
    new: Text = ""


class _Edits(BaseModel):
    edits: list[_Edit]


def reflect_prompt(text: Proposal, failures: Sequence[Replay], preferences: str) -> str:
    """A long text leaves room for fewer failures."""
    shown = [
        {
            "request": redact(failure.task.task)[:_SHOWN_CHARS],
            "answer": failure.reply[:_SHOWN_CHARS],
            "failed": redact("; ".join(failure.faults))[:_SHOWN_CHARS],
        }
        for failure in failures[:MOST_FAILURES]
    ]
    about = {"kind": text.kind, "name": redact(text.name), "body": redact(text.body)}
    parts = [instructions("learn", "reflect"), quoted("preferences", redact(preferences))]
    opening = "\n\n".join([*parts, quoted("text", about), ""])
    while shown[1:] and len(opening + quoted("failures", shown)) > _PROMPT_CHARS:
        shown.pop()
    return opening + quoted("failures", shown)


def edited(
    learner: Learner, text: Proposal, failures: Sequence[Replay], file: PersonsFile | None
) -> Proposal:
    """`file` is for a person's text. A faulty reply is sent back once. Raises BadReply."""
    parts = [reflect_prompt(text, failures, learner.settings.preferences)]

    def attempt() -> Proposal:
        reply = ask_model(learner, text.runtime, "reflect", "\n\n".join(parts), _Edits)
        new = _with(text, reply.edits[:MOST_EDITS], file)
        # So that withdrawing one of them takes the edit back.
        shown_from = (it for failure in failures[:MOST_FAILURES] for it in failure.task.sessions)
        return replace(new, sessions=tuple(dict.fromkeys((*text.sessions, *shown_from))))

    try:
        return attempt()
    except BadReply as error:
        parts.append(quoted("your_last_reply_was_refused", error.cause))
        return attempt()


def _with(text: Proposal, edits: Sequence[_Edit], file: PersonsFile | None) -> Proposal:
    body = text.body
    for edit in edits:
        if max(len(edit.old), len(edit.new)) > MOST_EDIT_CHARS:
            raise BadReply(f"an edit is longer than {MOST_EDIT_CHARS} characters", "")
        if edit.old and body.count(edit.old) != 1:
            raise BadReply(f"{edit.old[:80]!r} is not in the text exactly once", "")
        body = body.replace(edit.old, edit.new) if edit.old else _added(body, edit.new, bool(file))
    try:
        new = replace(text, body=file.with_body(body).body if file and body != text.body else body)
    except BadEdit as error:
        raise BadReply(str(error), "") from None
    if faults := faults_of(new):
        raise BadReply("; ".join(faults), "")
    return new


def _added(body: str, line: str, is_a_persons: bool) -> str:
    """To the section `Rules`, above any part that has a heading of its own, or else at the end."""
    rule = line.removeprefix("- ")
    if rule in ("", *(it.removeprefix("- ") for it in body.split("\n"))):
        return body
    rules = re.search(r"(?ims)^## +Rules:? *$.*?(?=\s*^#+ |\s*\Z)", body)
    # In a code block, what looks like a heading is none.
    if rules and not any(body.count(fence, 0, rules.end()) % 2 for fence in ("```", "~~~")):
        return f"{body[: rules.end()]}\n- {rule}{body[rules.end() :]}"
    if not is_a_persons:
        return f"{body.rstrip()}\n{line}"
    bullet = re.match(r"[-*+] ", body.rpartition("\n")[2])
    return f"{body}\n{bullet[0]}{rule}" if bullet else f"{body}\n\n{line}"

"""Asking a model for a few small edits, from the training failures alone."""

import re
from collections.abc import Sequence

from msgspec.structs import replace
from pydantic import BaseModel

from agentctl.core.redaction import redact
from agentctl.learn.compose.drafting import Text
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.form import faults_of
from agentctl.learn.tune.replay import Replay
from agentctl.model.call import BadReply, ask_model
from agentctl.model.prompts import instructions, quoted
from agentctl.store.journal.verdicts import Proposal

MOST_EDITS = 4
MOST_EDIT_CHARS = 500
MOST_FAILURES = 20
ATTEMPTS = 2
_SHOWN_CHARS = 1200


class _Edit(BaseModel):
    old: Text = ""
    new: Text = ""


class _Edits(BaseModel):
    edits: list[_Edit]


def edited(learner: Learner, text: Proposal, failures: Sequence[Replay]) -> Proposal:
    """A faulty reply is sent back once. Raises BadReply."""
    shown = [
        {
            "request": redact(failure.task.task)[:_SHOWN_CHARS],
            "answer": failure.reply[:_SHOWN_CHARS],
            "failed": redact("; ".join(failure.faults))[:_SHOWN_CHARS],
        }
        for failure in failures[:MOST_FAILURES]
    ]
    parts = [
        instructions("learn", "reflect"),
        quoted("preferences", learner.settings.preferences),
        quoted("text", {"kind": text.kind, "name": text.name, "body": redact(text.body)}),
        quoted("failures", shown),
    ]

    def attempt() -> Proposal:
        reply = ask_model(learner, text.runtime, "reflect", "\n\n".join(parts), _Edits)
        new = _with(text, reply.edits[:MOST_EDITS])
        # So that withdrawing one of them takes the edit back.
        shown_from = (it for failure in failures[:MOST_FAILURES] for it in failure.task.sessions)
        return replace(new, sessions=tuple(dict.fromkeys((*text.sessions, *shown_from))))

    try:
        return attempt()
    except BadReply as error:
        parts.append(quoted("your_last_reply_was_refused", error.cause))
        return attempt()


def _with(text: Proposal, edits: Sequence[_Edit]) -> Proposal:
    body = text.body
    for edit in edits:
        if max(len(edit.old), len(edit.new)) > MOST_EDIT_CHARS:
            raise BadReply(f"an edit is longer than {MOST_EDIT_CHARS} characters", "")
        if edit.old and body.count(edit.old) != 1:
            raise BadReply(f"{edit.old[:80]!r} is not in the text exactly once", "")
        body = body.replace(edit.old, edit.new) if edit.old else _added(body, edit.new)
    new = replace(text, body=body)
    if faults := faults_of(new):
        raise BadReply("; ".join(faults), "")
    return new


def _added(body: str, line: str) -> str:
    """To a skill's rules, or to the end of a memory."""
    if line.removeprefix("- ") in ("", *(it.removeprefix("- ") for it in body.split("\n"))):
        return body
    rules = re.search(r"(?ims)^## +Rules:? *$.*?(?=\s*^## |\s*\Z)", body)
    if not rules:
        return f"{body.rstrip()}\n{line}"
    return f"{rules.string[: rules.end()]}\n- {line.removeprefix('- ')}{body[rules.end() :]}"

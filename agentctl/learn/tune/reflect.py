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
from agentctl.learn.tune.failures import record_of, unmet, varied
from agentctl.learn.tune.replay import Replay
from agentctl.model.call import MAX_PROMPT_CHARS, BadReply, ask_text, parse_reply
from agentctl.model.prompts import instructions, quoted
from agentctl.store.journal.verdicts import Proposal

MOST_EDITS = 4
MOST_EDIT_CHARS = 500
ATTEMPTS = 2
_ORDER = (
    "Edit the `body` of the text above. Replace the instructions in it that caused the failures "
    "with instructions that meet every common point of `<unmet>`. The agent never sees the checks, "
    "so spell each out in plain words, and give a short example of an answer that passes them all."
)
_EDITED_ANSWERS = "it edited the failed answers in place of the text, so they are left out here"
_OPENING_CHARS = 30


class _Edit(BaseModel):
    old: Text = ""
    new: Text = ""


class _Edits(BaseModel):
    edits: list[_Edit]


def reflect_prompt(
    text: Proposal, failures: Sequence[Replay], preferences: str, refusal: str = ""
) -> str:
    """The text is last, as a small model edits what it read last. A long one leaves less room."""
    shown, wants = [record_of(it) for it in varied(failures)], unmet(failures)
    given = {
        "failures": shown,
        "unmet": wants,
        "preferences": redact(preferences),
        "your_last_reply_was_refused": refusal,
        "text": {"kind": text.kind, "name": redact(text.name), "body": redact(text.body)},
    }
    while True:
        records = (quoted(name, value) for name, value in given.items() if value)
        prompt = "\n\n".join([instructions("learn", "reflect"), *records, _ORDER])
        if len(prompt) <= MAX_PROMPT_CHARS or not (shown[1:] or wants[1:]):
            return prompt
        (shown if shown[1:] else wants).pop()


def edited(
    learner: Learner, text: Proposal, failures: Sequence[Replay], file: PersonsFile | None
) -> Proposal:
    """`file` is for a person's text. A faulty reply is sent back once. Raises BadReply."""

    def ask(shown: Sequence[Replay], refusal: str = "") -> str:
        prompt = reflect_prompt(text, shown, learner.settings.preferences, refusal)
        return ask_text(learner, text.runtime, "reflect", prompt)

    def applied(reply: str) -> Proposal:
        new = _with(text, parse_reply(reply, _Edits).edits[:MOST_EDITS], file)
        # So that withdrawing one of them takes the edit back.
        shown_from = (it for failure in failures for it in failure.task.sessions)
        return replace(new, sessions=tuple(dict.fromkeys((*text.sessions, *shown_from))))

    reply = ask(failures)
    try:
        return applied(reply)
    except BadReply as error:
        if _edits_an_answer(reply, failures, text.body):
            return applied(ask([it._replace(reply="") for it in failures], _EDITED_ANSWERS))
        return applied(ask(failures, redact(error.cause)))


def _edits_an_answer(reply: str, failures: Sequence[Replay], body: str) -> bool:
    """By how each `old` opens, as such a reply is often too long to be whole JSON."""
    openings = re.findall(rf'"old"\s*:\s*"([^"\\]{{1,{_OPENING_CHARS}}})', reply)
    return any(it not in body and it in failure.reply for it in openings for failure in failures)


def _with(text: Proposal, edits: Sequence[_Edit], file: PersonsFile | None) -> Proposal:
    body = text.body
    for number, edit in enumerate(edits, 1):
        if max(len(edit.old), len(edit.new)) > MOST_EDIT_CHARS:
            raise BadReply(f"edit {number} is longer than {MOST_EDIT_CHARS} characters", "")
        if not edit.old and edit.new == "...":
            raise BadReply(f"edit {number} has dots in place of a rule", "")
        if edit.old and body.count(edit.old) != 1:
            why = _why_not_found(edit.old, text.body, body)
            raise BadReply(f"in edit {number}, `old` is {edit.old[:80]!r}, which {why}", "")
        body = body.replace(edit.old, edit.new) if edit.old else _added(body, edit.new, bool(file))
    try:
        new = replace(text, body=file.with_body(body).body if file and body != text.body else body)
    except BadEdit as error:
        raise BadReply(str(error), "") from None
    if faults := faults_of(new):
        raise BadReply("; ".join(faults), "")
    return new


def _why_not_found(old: str, original: str, body: str) -> str:
    if old in body:
        return f"stands {body.count(old)} times in the text: copy more of the words around it"
    if old in original:
        return "an earlier edit has changed: make the two edits one"
    return "is not in the text: copy it from there exactly, or leave it empty to add a rule"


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

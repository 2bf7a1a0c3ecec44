"""`library promote`. The agent could have made its answer up, so all of it is checked here."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from agentctl.admin.library.changes import Changed, add_version
from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.figures import counted
from agentctl.core.frontmatter import with_front_matter
from agentctl.core.problems import Problem
from agentctl.core.projects import Scope
from agentctl.learn.lessons.form import faults_of
from agentctl.learn.lessons.policy import holds_on_draft, proposal_text
from agentctl.learn.results import Exported
from agentctl.operations.routing import operate
from agentctl.operations.table import ExportLesson
from agentctl.runtimes import RUNTIMES
from agentctl.store.journal.verdicts import Proposal
from agentctl.store.ledger.roster import Roster
from agentctl.store.library.content import check_name, is_name, version_of
from agentctl.store.library.copies import MAIN_FILE, Copy, File, Promoted
from agentctl.store.library.entries import Entry, Origin
from agentctl.store.library.records import Records
from agentctl.verbs.troubles import MAX_TROUBLES, is_trouble, tells_no_more

MAX_SESSIONS = 1000
_SESSION_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)


class Wishes(NamedTuple):
    """What the operator asked for. None keeps what the entry has, or else the lesson."""

    name: str | None = None
    runtime: str | None = None
    scope: Scope | None = None
    project: str | None = None
    description: str | None = None
    # The URLs and commands that the operator answers for, as the guard asks of a person.
    vouched: Collection[str] = ()


def promote(
    agent: str, lesson: str, wishes: Wishes, labels: Mapping[str, str] | None, canary: int | None
) -> Changed:
    roster = Roster()
    agent = roster.member(roster.own_name()).name if agent == "self" else agent
    if wishes.name is not None:
        check_name(wishes.name)
    name = lesson.rpartition(":")[2]
    if (
        wishes.description is None
        and is_name(name)
        and (entry := Records().find(wishes.name or name))
    ):
        last = None if entry.is_removed else _last_promoted(entry, agent, name)
        wishes = wishes._replace(description=last.description if last else None)
    sent = operate(agent, ExportLesson(lesson, wishes.runtime, wishes.description or None))
    copy = _copy_of(agent, sent, wishes)
    origin = Origin(type="lesson", source=f"{agent}/{sent.name}")

    def only_from_that_lesson(entry: Entry) -> None:
        if entry.origin != origin:
            raise BadInput(
                f"the library already has {entry.name!r}, from {entry.origin.source}",
                hint="promote it under another, with --name",
                code="entry_exists",
            )

    changed = add_version("library.promote", copy, origin, labels, canary, only_from_that_lesson)
    if sent.lines_dropped > 0:
        lines = counted(sent.lines_dropped, "line")
        message = f"left out {lines} of {sent.name} that quoted or named a session"
        changed.warnings.append(Problem(agent, "quotation_dropped", message))
    if not (copy.promoted and copy.promoted.troubles):
        message = f"no trouble of {sent.name} can be recognised elsewhere, so no repeat is counted"
        hint = f"name one when you look: `agentctl library show {copy.name} --trouble TEXT`"
        changed.warnings.append(Problem(agent, "no_known_trouble", message, hint))
    return changed


def promoted_again(entry: Entry) -> Copy:
    """The lesson as it is now, with what the operator chose for the entry. It stores nothing."""
    agent, _, lesson = entry.origin.source.partition("/")
    last = _last_promoted(entry, agent, lesson)
    runtime, description = (last.runtime, last.description) if last else (None, None)
    sent = operate(agent, ExportLesson(f"{entry.kind}:{lesson}", runtime, description))
    return _copy_of(agent, sent, Wishes(name=entry.name, description=description))


def _last_promoted(entry: Entry, agent: str, lesson: str) -> Promoted | None:
    known = (it.promoted for it in (entry.latest, *reversed(entry.versions)) if it.promoted)
    return next((it for it in known if (it.agent, it.name) == (agent, lesson)), None)


def _copy_of(agent: str, sent: Exported, wishes: Wishes) -> Copy:
    _check_envelope(agent, sent)
    name = wishes.name or sent.name
    draft = Proposal(
        action="create",
        kind=sent.kind,
        runtime=sent.runtime,
        name=name,
        type=sent.type,
        description=sent.description,
        body=sent.body,
    )
    fix = f"correct the lesson in the home of {agent}"
    if faults := faults_of(draft):
        raise _refusal(sent, "; ".join(faults), fix)
    entry = Records().find(name)
    if entry and (entry.is_removed or entry.origin.source != f"{agent}/{sent.name}"):
        entry = None
    if holds := holds_on_draft(draft, _text_of(entry), lambda piece: piece in wishes.vouched):
        hint = f"{fix}; if you trust a URL or a command, give it to `library promote --vouch`"
        raise _refusal(sent, f"the guard holds it: {'; '.join(holds)}", hint)
    if not all(tells_no_more(it, proposal_text(draft)) for it in sent.troubles):
        raise _tampered(agent, "a trouble with words that its lesson lacks")
    fields = {"name": name, "description": sent.description}
    if sent.kind == "memory" and sent.type:
        fields["type"] = sent.type
    text = with_front_matter(fields, {}, sent.body).replace("\nmetadata:\n---\n", "\n---\n", 1)
    files = (File(path=MAIN_FILE[sent.kind], content=text.encode(errors="replace")),)
    project = _project_for(sent, wishes, entry)
    return Copy(
        name=name,
        kind=sent.kind,
        version=version_of(files, project),
        files=files,
        project=project,
        promoted=Promoted(
            agent=agent,
            runtime=sent.runtime,
            name=sent.name,
            sessions=sent.sessions,
            troubles=sent.troubles,
            description=sent.description if wishes.description else None,
        ),
    )


def _check_envelope(agent: str, sent: Exported) -> None:
    """These fields are stored where anyone can read them, so none may carry free text."""
    if not is_name(sent.name) or sent.runtime not in RUNTIMES:
        raise _tampered(agent, "a name or a runtime that no lesson has")
    if len(sent.sessions) > MAX_SESSIONS or not all(map(_SESSION_ID.fullmatch, sent.sessions)):
        raise _tampered(agent, f"more than {MAX_SESSIONS:,} sessions, or one that is no id")
    if len(sent.troubles) > MAX_TROUBLES or not all(map(is_trouble, sent.troubles)):
        raise _tampered(agent, "a trouble that is no digest")


def _project_for(sent: Exported, wishes: Wishes, entry: Entry | None) -> str | None:
    if wishes.scope == "everywhere":
        return None
    if wishes.project is not None:
        return wishes.project
    if wishes.scope == "project" and not sent.project:
        raise _refusal(sent, "it names no project", "name one with --project")
    return entry.latest.project if entry and not wishes.scope else sent.project


def _text_of(entry: Entry | None) -> str:
    """What the team has already, which vouches for what stands in it."""
    if entry:
        with suppress(AgentctlError):
            return Records().copy(entry, entry.latest.version).files[0].content.decode()
    return ""


def _refusal(sent: Exported, cause: str, hint: str) -> BadInput:
    return BadInput(f"cannot promote {sent.name!r}: {cause}", hint=hint, code="cannot_promote")


def _tampered(agent: str, what: str) -> AgentctlError:
    return AgentctlError(
        f"{agent!r} answered with {what}",
        hint="its home may have been tampered with; look into it before you trust it again",
        code="bad_answer",
    )

"""From a model's reply to a proposal. A slip whose meaning is plain is put right here."""

import re
import unicodedata
from typing import cast, get_args

from msgspec.structs import replace

from agentctl.core.projects import Scope, project_of
from agentctl.core.words import likeness, words_of
from agentctl.learn.compose.drafting import Reply
from agentctl.learn.compose.evidence import Case
from agentctl.learn.compose.existing import Entry, Existing
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.adoption import free_name, is_taken
from agentctl.learn.lessons.form import MAX_NAME_CHARS, MEMORY_TYPES, faults_of
from agentctl.learn.lessons.learned import Kind, Learned, Lesson
from agentctl.store.journal.changes import version_of
from agentctl.store.journal.verdicts import Proposal

_ALIKE_IF_RENAMED = 0.3
_SCOPES: dict[str, Scope] = {
    **dict.fromkeys(("project", "this project"), "project"),
    **dict.fromkeys(("everywhere", "every project", "any project", "all projects"), "everywhere"),
}


class Proposer:
    def __init__(self, learner: Learner, learned: Learned, case: Case) -> None:
        self._learner, self._learned, self._case = learner, learned, case
        self.existing = Existing(learner, learned, case)

    def named(self, reply: Reply) -> Entry | None:
        """Of two with one name, the one of the reply's kind, and then the learned one."""
        kind, wanted = reply.kind or self._case.candidate.kind, _spelt(reply.name)
        found = [
            it
            for it in self.existing.entries
            if wanted and wanted in (_spelt(it.name), _spelt(str(it.path)))
        ]
        return min(found, key=lambda it: (it.kind != kind, not it.lesson), default=None)

    def covering(self, reply: Reply) -> Lesson | None:
        """A reply may name it only in its reason, or not at all where there is just one."""
        shown = self.existing.shown
        words = set(re.findall(r"[\w-]+", reply.reason.lower()))
        found = [it for it in shown if it.name.lower() in words] or shown
        entry = self.named(reply) or (found[0] if len(found) == 1 else None)
        return entry.lesson if entry else None

    def target(self, reply: Reply) -> Entry | None:
        """What a draft would replace."""
        entry = self.named(reply)
        if reply.action == "update" and entry:
            return entry
        is_ours = entry and entry.ours and entry in self.existing.shown
        is_meant = is_ours and entry and entry.kind == self._kind(reply, None)
        return entry if is_meant else self.existing.recurred or self._renamed(reply)

    def _renamed(self, reply: Reply) -> Entry | None:
        """The lesson that the prompt pointed at, if an update of it was given a new name."""
        alike = self.existing.most_alike() if reply.action == "update" else None
        if not alike:
            return None
        shared = likeness(words_of(alike.description), words_of(reply.description))
        return alike if shared >= _ALIKE_IF_RENAMED else None

    def faults(self, reply: Reply, is_retry: bool) -> list[str]:
        target = self.target(reply)
        if not (proposal := self.proposal(reply)) or (target and not target.ours):
            return []
        faults = faults_of(proposal)
        is_new = proposal.action == "create"
        if not faults and is_new and is_taken(self._learner, self._learned, proposal):
            faults.append(f"the name {proposal.name!r} is taken: choose another, or `covered`")
        if is_retry:
            return faults
        if target and not self.existing.is_shown_whole(target):
            faults.append(f"keep what is still true of its present body: {target.text}")
        # Taken for a new lesson, it could stand beside the one that it was to reverse.
        if reply.action == "update" and not target and any(it.ours for it in self.existing.shown):
            faults.append(f"no lesson is named {reply.name!r}: give a name from `existing`")
        return faults

    def proposal(self, reply: Reply) -> Proposal | None:
        """None if the reply holds no draft."""
        if reply.action not in ("create", "update"):
            return None
        case, target = self._case, self.target(reply)
        old = target.ours if target else None
        kind = self._kind(reply, old)
        about = " ".join(reply.description.split())
        body = reply.body or (about if kind == "memory" else "")
        if reply.action == "update" and not body:
            return None
        scope = _SCOPES.get(reply.scope)
        name = old.key.name if old else _name_for(reply.name or about, kind)
        usual = (old and old.type) or ("feedback" if case.is_a_persons else "project")
        known = reply.type if reply.type in MEMORY_TYPES else usual
        if old and not old.project and scope == "project":
            scope = None
            # One project's exception must not take a rule from all the others.
            if old.key.kind == "memory" and case.cwd and target is not self.existing.recurred:
                name = _name_for(f"{name[:40]} in {project_of(case.cwd).name}", kind)
                old, scope = None, "project"
        proposal = Proposal(
            action="update" if old else "create",
            kind=kind,
            runtime=case.candidate.runtime,
            name=name,
            description=about or _description_for(kind, body, old),
            body=body,
            type=known if kind == "memory" else None,
            cwd=case.cwd,
            scope=scope,
            said_at=case.said_at,
            based_on={old.key.name: old.version} if old else None,
            sessions=tuple(dict.fromkeys((*(old.sessions if old else ()), *case.sessions))),
            anchor=case.scenes[0].anchor[:300],
        )
        return replace(proposal, name=free_name(self._learner, self._learned, proposal))

    def _kind(self, reply: Reply, old: Lesson | None) -> Kind:
        if reply.kind in get_args(Kind):
            return cast(Kind, reply.kind)
        if old:
            return old.key.kind
        is_a_fact = reply.type in MEMORY_TYPES and "## " not in reply.body
        return "memory" if is_a_fact else cast(Kind, self._case.candidate.kind)


def _description_for(kind: Kind, body: str, old: Lesson | None) -> str:
    """An old one may say the opposite of a memory's new body."""
    if old and (kind == "skill" or old.body.strip() in body):
        return old.description
    return body.partition("\n")[0] if kind == "memory" else ""


def _spelt(name: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", name.casefold().removesuffix(".md")))


def _name_for(given: str, kind: Kind) -> str:
    """In ASCII. What looks like a path is left as it is, to be refused."""
    is_valid = kind == "memory" and re.fullmatch(r"[a-z0-9]+([-_][a-z0-9]+)*", given)
    if is_valid or re.fullmatch(r"\.\S*|\S*[/\\]\S+", given):
        return given
    bare = "".join(
        it
        for it in unicodedata.normalize("NFKD", given.casefold())
        if not unicodedata.combining(it)
    )
    name = "-".join(re.findall("[a-z0-9]+", bare))
    if len(name) <= MAX_NAME_CHARS and not any(it.isalpha() and not it.isascii() for it in bare):
        return name
    # What was dropped may be all that tells two names apart.
    return f"{name[:40].rstrip('-') or 'lesson'}-{version_of(bare.encode())[:6]}"

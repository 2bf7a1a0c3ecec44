"""One run of `curate review`: finding what waits, the screen, and the account of it afterwards."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, partial
from threading import Timer

from msgspec.structs import replace

from agentctl.cli.output import exit_status, tell_problems
from agentctl.cli.render.curating import done_lines
from agentctl.cli.review import editing, pages
from agentctl.cli.review.errands import Errands
from agentctl.cli.review.queue import WAITING, Lesson, Queue
from agentctl.cli.review.screen import Screen
from agentctl.cli.streams import escape, tell, write_lines
from agentctl.core.errors import EXIT_PARTIAL, AgentctlError
from agentctl.core.figures import counted
from agentctl.core.problems import Problem
from agentctl.fleet.routing import ask
from agentctl.operations.here import together
from agentctl.operations.table import Adopt
from agentctl.store.ledger.roster import Roster
from agentctl.verbs.answer import Answer
from agentctl.verbs.groups import alike_candidates
from agentctl.verbs.queries import CandidateStatus, ListCandidates
from agentctl.verbs.rows import CandidateRow

_QUIET_SECONDS = 2


def review(agent: str | None, labels: Mapping[str, str], timeout: float) -> int:
    """The exit status."""
    found = _waiting(agent, labels, timeout)
    if not found.items:
        if answered := found.agents.answered:
            partly = f"No waiting lesson was found, in what {counted(answered, 'agent')} answered."
            write_lines([partly if found.errors else "No lesson is waiting."])
        tell_problems("warning", found.warnings)
        tell_problems("error", found.errors)
        return exit_status(found)
    queue = _queue_of(found.items, is_own=agent == "self")
    try:
        Screen(queue, Errands(queue, timeout), _banners(queue, found)).run()
    finally:
        # Also after a crash or a lost terminal, since decisions may have been written.
        problems = [*found.errors, *_problems(queue)]
        kept = _settle_edits(queue)
        write_lines(_summary(queue))
        for path in kept:
            tell("note", f"an edit that was not adopted is kept in {path}")
        tell_problems("warning", found.warnings)
        tell_problems("error", problems)
    return EXIT_PARTIAL if problems else 0


def _waiting(agent: str | None, labels: Mapping[str, str], timeout: float) -> Answer[CandidateRow]:
    answers: dict[CandidateStatus, Answer[CandidateRow]] = {}

    def find(status: CandidateStatus) -> None:
        query = ListCandidates(status=status, timeout=timeout)
        answers[status] = ask(agent, query, labels, is_for_owner=True)

    slow = Timer(_QUIET_SECONDS, tell, ("note", "looking for waiting lessons"))
    slow.start()
    try:
        # Together, so that a host that hangs costs one time-out.
        together([partial(find, status) for status in WAITING], len(WAITING))
    finally:
        slow.cancel()
    staged, held = (answers[status] for status in WAITING)
    return Answer(
        items=list({(it.agent, it.id): it for it in (*staged.items, *held.items)}.values()),
        agents=min(staged.agents, held.agents, key=lambda counts: counts.answered),
        errors=staged.errors + [it for it in held.errors if it not in staged.errors],
        warnings=staged.warnings + [it for it in held.warnings if it not in staged.warnings],
    )


def _queue_of(rows: list[CandidateRow], is_own: bool) -> Queue:
    roster_once = cache(Roster)

    @cache
    def standing(agent: str) -> tuple[str, bool]:
        """Its host, if that is another, and whether the caller may decide for it."""
        if agent == "self":
            return "", True
        try:
            member = roster_once().member(agent)
            if not roster_once().is_local(member):
                return str(member.host), os.geteuid() == 0
            Adopt.who(member)
        except AgentctlError:
            return "", False
        return "", True

    def lesson(row: CandidateRow) -> Lesson:
        agent = "self" if is_own else row.agent
        return Lesson(row, agent, *standing(agent))

    groups = [sorted(group, key=lambda it: it.agent) for group in alike_candidates(rows)]
    groups.sort(key=lambda group: (-len(group), min(it.created_at for it in group)))
    return Queue([list(map(lesson, group)) for group in groups])


def _banners(queue: Queue, found: Answer[CandidateRow]) -> list[str]:
    banners = []
    if barred := [it.agent for it in queue.lessons if not it.may_decide]:
        whom = "" if len(barred) == len(queue.lessons) else f" for {pages.names(barred)}"
        banners.append(f"You can look, but deciding{whom} needs sudo.")
    if errors := found.errors:
        banners.append(f"Missing {pages.names(it.agent for it in errors)}: {errors[0].message}")
    return banners


def _problems(queue: Queue) -> Iterator[Problem]:
    for it in queue.lessons:
        id = it.row.id
        if it.state == "sent":
            hint = f"see whether it took effect with `agentctl curate show {it.agent} {id}`"
            yield Problem(it.agent, "unconfirmed", f"{id}: your decision is unconfirmed", hint)
        elif it.state == "queued":
            yield Problem(
                it.agent, "unsent", f"{id}: your decision was not sent", "review it again"
            )
        elif it.state == "waiting" and (problem := it.failure or it.unread):
            yield replace(problem, message=f"{id}: {problem.message}")


def _settle_edits(queue: Queue) -> list[str]:
    """Removes the files of those that were adopted, and gives the others."""
    adopted = [it.decision.edit for it in queue.lessons if it.state == "done" and it.decision]
    kept = []
    for idea in queue.ideas:
        wanted = [it.decision.edit for it in idea.lessons if it.state != "done" and it.decision]
        for edit in idea.edits.values():
            if edit in adopted and edit not in wanted:
                editing.discard(edit.path)
            else:
                kept.append(edit.path)
    return kept


def _summary(queue: Queue) -> Iterator[str]:
    for idea in queue.ideas:
        agents = defaultdict(list)
        for it in idea.lessons:
            if it.state == "gone":
                agents[escape(f"{it.row.id} was already decided")].append(it.agent)
            elif it.done and it.decision:
                [line] = done_lines([replace(it.done, note=None)])
                agents[line + (", as you edited it" if it.decision.edit else "")].append(it.agent)
        for line, whose in agents.items():
            yield line if whose == ["self"] else f"{line}: {escape(', '.join(whose))}"
    yield f"{pages.tally(queue, 'unconfirmed')}."

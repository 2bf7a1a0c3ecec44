"""Taking back what tuning did to a person's own file: `curate rollback` and `withdraw`."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Key
from agentctl.learn.lessons.persons_edits import Edits, all_edits, check_replaceable, sessions_of
from agentctl.learn.lessons.persons_file import PersonsFile
from agentctl.learn.lessons.transaction import commit
from agentctl.learn.results import Done
from agentctl.store.journal.changes import LessonChange
from agentctl.store.journal.withdrawals import withdrawn_sessions


def roll_back(learner: Learner, edits: Edits, to: str | None) -> Done:
    """By default, the latest edit that it still has. Call it inside `writing`."""
    standing, last = edits.standing(), edits.changes[-1]
    history = f"run `agentctl curate history {learner.home.agent} {last.name}`"
    if to:
        if not (change := next((it for it in edits.changes if it.id == to), None)):
            raise BadInput(f"no change {to!r} wrote a version of {edits.place}", hint=history)
        keeps, expected, wanted = edits.standing(change), last, edits.versions(change)[1]
        bad = withdrawn_sessions(learner.home.path, learner.problems)
        if _tainted(keeps, bad):
            raise BadInput("that version came from a session that was withdrawn", hint=history)
    elif standing:
        keeps, expected, wanted = standing[:-1], standing[-1], edits.versions(standing[-1])[0]
    else:
        raise BadInput(f"{edits.place} has no edit left to take back", hint=history)
    if (file := PersonsFile.read(edits.path)).version != edits.versions(expected)[1].version:
        raise AgentctlError(
            f"{edits.place} was edited by hand since, so agentctl leaves it alone",
            hint=f"for the diffs, {history[:-1]} -o json`",
            code="conflict",
        )
    return _put(learner, edits, "rollback", "rolled back by a person", (file, wanted), keeps)


def take_back(learner: Learner, bad: Collection[str], dry_run: bool = False) -> Iterator[Done]:
    """Each edit that those sessions led to, with the later ones. Call it inside `writing`."""
    for edits in all_edits(learner).values():
        standing = edits.standing()
        if not (undone := _tainted(standing, bad)):
            continue
        left = f"edited by hand, so left for you: {edits.path}"
        done = _done(edits, "withdraw", changed=False, note=left)
        try:
            file, versions = PersonsFile.read(edits.path), list(map(edits.versions, undone))
            steps = pairwise([*versions, (file, file)])
            if all(earlier[1].version == later[0].version for earlier, later in steps):
                keeps, reason = standing[: -len(undone)], "its evidence was withdrawn"
                check_replaceable(learner, edits.path)
                done = _done(edits, "withdraw")
                if not dry_run:
                    done = _put(learner, edits, "withdraw", reason, (file, versions[0][0]), keeps)
        except AgentctlError as error:
            done = _done(edits, "withdraw", changed=False, note=f"left for you: {error.message}")
        yield done


def _tainted(standing: Sequence[LessonChange], bad: Collection[str]) -> Sequence[LessonChange]:
    """From the first that is."""
    firsts = (at for at, it in enumerate(standing) if set(sessions_of(it)) & set(bad))
    return standing[next(firsts, len(standing)) :]


def _put(
    learner: Learner,
    edits: Edits,
    action: str,
    reason: str,
    files: tuple[PersonsFile, PersonsFile],
    keeps: Sequence[LessonChange],
) -> Done:
    (file, wanted), last = files, edits.changes[-1]
    if file.version == wanted.version:
        return _done(edits, action, changed=False, note="it has that text already")
    check_replaceable(learner, edits.path)
    sessions = [*edits.sessions(), *(session for it in keeps for session in sessions_of(it))]
    key, versions = Key(last.kind, last.runtime, last.name), (file, file.with_text_of(wanted))
    plan = edits.plan(action, key, reason, versions, keeps, sessions)
    change = commit(learner.home.path, plan, learner.problems)
    return _done(edits, action, change=change.id, note="it has an earlier text again")


def _done(
    edits: Edits,
    action: str,
    changed: bool = True,
    change: str | None = None,
    note: str | None = None,
) -> Done:
    return Done(
        action=action, kind="file", name=edits.place, changed=changed, change=change, note=note
    )

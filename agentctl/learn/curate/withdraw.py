"""`curate withdraw`: taking back all that came from one session. It is safe to repeat."""

from collections.abc import Collection, Iterable, Iterator

from agentctl.core.ids import meant_by
from agentctl.learn.curate.erase import runs_of
from agentctl.learn.curate.lessons import bring_back, put
from agentctl.learn.curate.persons_files import take_back
from agentctl.learn.indexing import erase_withdrawn, indexed_sessions, session_meant
from agentctl.learn.learner import Learner
from agentctl.learn.lessons.learned import Learned, Lesson, key_of
from agentctl.learn.lessons.persons_edits import all_edits, sessions_of, tuned_files
from agentctl.learn.lessons.transaction import writing
from agentctl.learn.results import Done
from agentctl.store.journal.changes import done_changes
from agentctl.store.journal.diary import gap_log, palace_log
from agentctl.store.journal.verdicts import Verdict, verdict_log
from agentctl.store.journal.withdrawals import Withdrawal, withdrawal_log, withdrawn_sessions
from agentctl.store.tasks import imported_tasks
from agentctl.verbs.rows import CandidateRow


def withdraw(learner: Learner, session: str) -> list[Done]:
    """The first item is the session, by its whole id."""
    home, problems = learner.home.path, learner.problems
    with writing(home, problems):
        candidates = learner.candidates()
        session = _whole_id(learner, session, candidates.as_stored(redacts=False))
        if is_new := session not in withdrawn_sessions(home, problems):
            withdrawal_log(home).append(Withdrawal(session_id=session))
        bad = withdrawn_sessions(home, problems)
        done = [
            Done(
                action="withdraw",
                kind="session",
                name=session,
                changed=is_new,
                note="nothing more is learned from it",
            )
        ]
        done += take_back(learner, bad)
        # Taking back a merge brings back its parts, and one of those may be the tainted one.
        while lesson := next(
            (it for it in _tainted(Learned(learner), bad) if not it.is_edited), None
        ):
            done += _take_back(learner, lesson, bad)
        learned = Learned(learner)
        left = {
            it.key: f"edited by hand, so left for you: {it.path}" for it in _tainted(learned, bad)
        }
        left |= {key: f"not looked at: {why.message}" for key, why in learned.newer.items()}
        done += [
            Done(action="withdraw", kind=key.kind, name=key.name, changed=False, note=note)
            for key, note in left.items()
        ]
        for verdict in _verdicts(learner, candidates.as_stored(), session, bad):
            verdict_log(home).append(verdict)
            done.append(_judged(verdict))
    if cause := erase_withdrawn(learner):
        note = f"recall may hold it until its next update: {cause}"
        done.append(Done(action="withdraw", kind="session", name=session, changed=False, note=note))
    return done


def foresee(learner: Learner, session: str, erases: bool) -> list[Done]:
    """What `withdraw`, and then `erase`, would take. It changes nothing."""
    home, problems = learner.home.path, learner.problems
    candidates, learned = learner.candidates(), Learned(learner)
    session = _whole_id(learner, session, candidates.as_stored(redacts=False))
    earlier = withdrawn_sessions(home, problems)
    bad = earlier | {session}
    done = [Done(action="withdraw", kind="session", name=session, changed=session not in earlier)]
    for lesson in _tainted(learned, bad):
        kind, _, name = lesson.key
        note = f"edited by hand, so left for you: {lesson.path}" if lesson.is_edited else None
        done.append(Done(action="withdraw", kind=kind, name=name, changed=not note, note=note))
    done += take_back(learner, bad, dry_run=True)
    done += map(_judged, _verdicts(learner, candidates.as_stored(), session, bad))
    if erases:
        done += [
            Done(action="erase", kind=key.kind, name=key.name)
            for key, history in learned.history.items()
            if any(session in kept.sessions for _, kept in history)
        ]
        done += [
            Done(action="erase", kind="file", name=place, note="the versions that used the session")
            for place, edits in all_edits(learner).items()
            if any(session in sessions_of(it) for it in edits.changes)
        ]
        done += [
            Done(action="erase", kind="candidate", name=row.id)
            for row in candidates.as_stored(redacts=False)
            if any(it.session_id == session and it.anchor for it in row.evidence)
        ]
        done += [Done(action="erase", kind="run", name=it.name) for it in runs_of(home, session)]
    return done


def _judged(verdict: Verdict) -> Done:
    note = f"now {verdict.status}"
    return Done(action="withdraw", kind="candidate", name=verdict.candidate, note=note)


def _tainted(learned: Learned, bad: Collection[str]) -> list[Lesson]:
    return [lesson for lesson in learned.live.values() if set(lesson.sessions) & set(bad)]


def _take_back(learner: Learner, lesson: Lesson, bad: Collection[str]) -> Iterator[Done]:
    learned, reason = Learned(learner), "its evidence was withdrawn"
    clean = [kept for kept in learned.lineage(lesson.key) if not set(kept.sessions) & set(bad)]
    swallowed = {
        key_of(change, other): change
        for change, kept in learned.history[lesson.key]
        if set(kept.sessions) & set(bad)
        for other in change.kept
        if not other.version
    }
    for key, change in swallowed.items():
        if key not in learned.live and learned.history[key][-1][0] == change:
            yield bring_back(learner, learned, key, f"{lesson.key.name} was withdrawn")
    yield put(learner, lesson, clean[-1] if clean else None, "withdraw", reason)


def _verdicts(
    learner: Learner, rows: Iterable[CandidateRow], session: str, bad: Collection[str]
) -> Iterator[Verdict]:
    home = learner.home.path
    drafted_from = {
        it.candidate: it.proposal.sessions if it.proposal else ()
        for it in verdict_log(home).read(learner.problems)
    }
    written_from = {
        verdict.candidate: change.kept[-1].sessions if change.kept else sessions_of(change)
        for change in done_changes(home, learner.problems)
        for verdict in change.verdicts
    }
    files = tuned_files(learner)
    for row in rows:
        sessions = {*(it.session_id for it in row.evidence), *drafted_from.get(row.id, ())}
        if row.status == "composed":
            # A sighting that came after it was written had no part in it.
            sessions = set(written_from.get(row.id, sessions))
        if session in sessions and row.status not in ("rejected", "withdrawn"):
            # With evidence elsewhere, the idea is judged again on that alone.
            # A shared skill has none in this home, and no night drafts a person's file.
            is_open = row.status != "composed" and row.source != "shared" and row.id not in files
            has_more = is_open and any(it.session_id not in bad for it in row.evidence)
            verdict = Verdict(
                candidate=row.id,
                status="pending" if has_more else "withdrawn",
                reason=f"session {session} was withdrawn",
            )
            if verdict.reason != row.reason:
                yield verdict


def _whole_id(learner: Learner, start: str, rows: Iterable[CandidateRow]) -> str:
    hint = f"`agentctl candidates {learner.home.agent} -o json` has each one's whole id"
    return session_meant(start, _meant(learner, start, rows), hint)


def sessions_meant(learner: Learner, start: str) -> list[str]:
    return sorted(_meant(learner, start, learner.candidates().as_stored(redacts=False)))


def _meant(learner: Learner, start: str, rows: Iterable[CandidateRow]) -> set[str]:
    """Its transcript may be gone by now, or be another agent's."""
    home, problems, learned = learner.home.path, learner.problems, Learned(learner)
    known = {
        *(it.session_id for row in rows for it in row.evidence),
        *(
            it
            for history in learned.history.values()
            for _, kept in history
            for it in kept.sessions
        ),
        *(
            it
            for verdict in verdict_log(home).read(problems)
            for it in (verdict.proposal.sessions if verdict.proposal else ())
        ),
        *withdrawn_sessions(home, problems),
        *(it for entry in gap_log(home).read(problems) for it in entry.sessions),
        *(it.key for it in palace_log(home).read(problems) if it.what == "session"),
        *(it for task in imported_tasks(home, problems) for it in task.sessions),
        *(row.session_id for row in learner.ask_unscreened("think.list").items if row.session_id),
        *(row.session_id for row in learner.ask_unscreened("sessions.list").items),
    }
    return meant_by(start, known) or meant_by(start, indexed_sessions(learner))

"""What an agent does to its own recall index."""

import math
import os
import pwd
from collections.abc import Collection, Iterator
from contextlib import suppress

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.home import Home
from agentctl.core.ids import meant_by
from agentctl.core.problems import Problems
from agentctl.learn.learner import Learner
from agentctl.learn.results import Indexed
from agentctl.recall import sqlite
from agentctl.recall.postgres import Unavailable, database_at
from agentctl.recall.settings import keep_url, own_url_path, url_in
from agentctl.recall.update import Progress, Update, only_writer
from agentctl.store.journal.diary import DreamOutcome
from agentctl.store.journal.withdrawals import Forgotten, forgotten_log, forgotten_sessions

# A first build that needs more goes on the next night.
_SHARE_OF_A_NIGHT = 0.3


def update(learner: Learner, progress: Progress | None = None, rebuilds: bool = False) -> Indexed:
    """Whoever watches the progress can stop it. A worker keeps to its time."""
    return _update(
        learner.home, math.inf if progress else learner.problems.seconds_left(), progress, rebuilds
    )


def update_recall(learner: Learner) -> Iterator[DreamOutcome]:
    """It has no outcomes, and its troubles are warnings: the night is about what was learned."""
    if not learner.dry_run:
        try:
            seconds = learner.problems.seconds_left() * _SHARE_OF_A_NIGHT
            troubles = [(it.code, it.message) for it in _update(learner.home, seconds).errors]
        except AgentctlError as error:
            troubles = [(error.code, error.message)]
        for code, message in troubles:
            learner.problems.warn(code, f"recall: {message}")
    yield from ()


def forget(learner: Learner, session: str, progress: Progress | None = None) -> Indexed:
    home = learner.home.path
    session = _whole_id(learner, session)
    if session not in forgotten_sessions(home, learner.problems):
        forgotten_log(home).append(Forgotten(session_id=session))
    done = update(learner, progress)
    done.session_id = session
    return done


def erase_withdrawn(learner: Learner) -> str | None:
    """Why recall still holds a session that was withdrawn, if it does."""
    if not (sqlite.index_path(learner.home.path).exists() or own_url_path(learner.home).exists()):
        return None
    try:
        return next((error.message for error in update(learner).errors), None)
    except AgentctlError as error:
        return error.message


def indexed_sessions(learner: Learner) -> set[str]:
    """Their transcripts may be gone, and so may the index that PostgreSQL's copy came from."""
    home = learner.home
    known = forgotten_sessions(home.path, learner.problems)
    if sqlite.index_path(home.path).exists():
        # Only a connection that may write can roll back what a killed update left.
        with only_writer(home, learner.problems), sqlite.writing(home.path, home.agent) as index:
            known |= index.sessions()
    if url := url_in(own_url_path(home)):
        with suppress(Unavailable), database_at(url, learner.problems.seconds_left()) as database:
            known |= database.sessions()
    return known


def name_in_the_fleet(learner: Learner) -> str:
    """With no entry in the ledger, a user goes by their login."""
    agent = learner.home.agent
    return (
        f"{pwd.getpwuid(os.geteuid()).pw_name}@{os.uname().nodename}" if agent == "self" else agent
    )


def set_url(learner: Learner, url: str | None) -> str:
    return keep_url(own_url_path(learner.home), url)


def _update(
    home: Home, seconds: float, progress: Progress | None = None, rebuilds: bool = False
) -> Indexed:
    problems, sent, salvaged = Problems(home.agent, seconds), None, None
    with only_writer(home, problems) as held:
        if rebuilds:
            from agentctl.recall.rebuild import rebuild

            salvaged = rebuild(home.path, home.agent, problems)
        index = held.enter_context(sqlite.writing(home.path, home.agent))
        work = Update(home, index, problems, progress)
        work.read_transcripts()
        try:
            if url := url_in(own_url_path(home)):
                with database_at(url, seconds) as database:
                    sent = work.ship(database)
        except AgentctlError as error:
            cause = f"{error.message}; its copy catches up at the next update"
            problems.error(AgentctlError(cause, hint=error.hint, code=error.code))
        if index.needs_scrubbing():
            index.scrub()
        return Indexed(
            agent=home.agent,
            added=work.added,
            removed=work.removed,
            messages=index.count(),
            sent=sent,
            salvaged=salvaged,
            errors=problems.errors,
            warnings=problems.warnings,
        )


def _whole_id(learner: Learner, start: str) -> str:
    known = indexed_sessions(learner) | {
        it.session_id for it in learner.ask_unscreened("sessions.list").items
    }
    return session_meant(start, known, hint="`agentctl recall -o json` has each one's whole id")


def session_meant(start: str, known: Collection[str], hint: str) -> str:
    found = meant_by(start, known)
    if len(found) != 1:
        raise BadInput(
            f"{start!r} starts {len(found)} sessions"
            if found
            else f"there is no session {start!r}",
            hint=hint,
            code="ambiguous_session" if found else "unknown_session",
        )
    return found.pop()

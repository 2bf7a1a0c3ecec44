"""An owner's own `recall`, which brings the index up to date first. No worker comes here."""

from functools import partial
from typing import Any, NamedTuple

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problem, Problems
from agentctl.recall import sqlite
from agentctl.recall.messages import Store
from agentctl.recall.settings import own_url_path, url_in
from agentctl.recall.update import Progress, Update, only_writer
from agentctl.runtimes.unread import name_unread
from agentctl.search.parallel import on_the_side
from agentctl.store.journal.withdrawals import forgotten_sessions
from agentctl.verbs import recall
from agentctl.verbs.answer import Answer
from agentctl.verbs.queries import Recall
from agentctl.verbs.rows import Recalled
from agentctl.verbs.table import answer_of

# Of the query's time-out. The rest is for the search.
_SHARE_FOR_THE_UPDATE = 0.8


class Patience(NamedTuple):
    """A person at the command line, who would rather see a first build through."""

    progress: Progress
    seconds: float | None


class _Found(NamedTuple):
    rows: list[Recalled]
    problems: list[Problem]


class _Updated(NamedTuple):
    has_changed: bool
    from_postgres: _Found | None


def answer_own(home: Home, query: Recall, patience: Patience | None = None) -> Answer[Any]:
    recall.check(query)
    seconds = (patience and patience.seconds) or query.timeout * _SHARE_FOR_THE_UPDATE
    problems = Problems(home.agent, seconds)
    from_the_home = partial(_from_the_home, home, query)
    update = partial(_update, home, query, problems, patience.progress if patience else None)
    found = None
    try:
        with only_writer(home, problems):
            # To see that thousands of transcripts hold nothing new takes as long as a search does.
            early, updated = on_the_side(from_the_home, update)
        found = updated.from_postgres or (None if updated.has_changed else early)
    except AgentctlError as error:
        # On a full disk, what the index has is still worth an answer.
        problems.error(error)
    name_unread(home, problems)
    recall.report_others(home, problems)
    return _answer(found or from_the_home(), query, problems)


def answer_unstored(home: Home, query: Recall) -> Answer[Any]:
    """For the sample, which must stay as it is."""
    recall.check(query)
    problems = Problems(home.agent, query.timeout)
    with sqlite.writing(None, home.agent) as index:
        Update(home, index, problems).read_transcripts()
        return _answer(_search(index, home, query), query, problems)


def _update(home: Home, query: Recall, problems: Problems, progress: Progress | None) -> _Updated:
    with sqlite.writing(home.path, home.agent) as index:
        update = Update(home, index, problems, progress)
        update.read_transcripts()
        recall.report_retention(index.state(), query, problems)
        has_changed = bool(update.added or update.removed)
        return _Updated(has_changed, _from_postgres(home, query, update, problems))


def _from_the_home(home: Home, query: Recall) -> _Found:
    with sqlite.reading(home.path, home.agent) as index:
        return _search(index, home, query) if index else _Found([], [])


def _from_postgres(home: Home, query: Recall, update: Update, problems: Problems) -> _Found | None:
    """None if there is none to be had. The home's own index then answers, with nothing missing."""
    try:
        if query.is_narrowed or not (url := url_in(own_url_path(home))):
            return None
        from agentctl.recall.postgres import database_at

        with database_at(url, query.timeout) as database:
            update.ship(database)
            database.names = {database.own_copy().id: home.agent}
            return _search(database, home, query)
    except AgentctlError as error:
        problems.warn(error.code, f"{error.message}; the index in the home answered")
        return None


def _search(store: Store, home: Home, query: Recall) -> _Found:
    """With a deadline of its own, since the update may have used up the other."""
    problems, rows = Problems(home.agent, query.timeout), []
    with problems.until_timeout():
        hidden = forgotten_sessions(home.path, problems)
        if isinstance(store, sqlite.Index):
            hidden = hidden | recall.passed_over(home, store, query, problems)
        rows = recall.rows_from(store, query, hidden, problems)
    return _Found(rows, problems.all)


def _answer(found: _Found, query: Recall, problems: Problems) -> Answer[Any]:
    for problem in found.problems:
        problems.add(problem)
    return answer_of(found.rows, query, problems)

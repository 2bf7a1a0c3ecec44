"""An owner's own `recall`, which brings the index up to date first. No worker comes here."""

from typing import Any, NamedTuple

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.recall import sqlite
from agentctl.recall.messages import Store
from agentctl.recall.settings import own_url_path, url_in
from agentctl.recall.update import Progress, Update, only_writer
from agentctl.store.forgotten import forgotten_sessions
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


def answer_own(home: Home, query: Recall, patience: Patience | None = None) -> Answer[Any]:
    recall.check(query)
    seconds = (patience and patience.seconds) or query.timeout * _SHARE_FOR_THE_UPDATE
    updating, rows = Problems(home.agent, seconds), None
    try:
        with only_writer(home, updating), sqlite.writing(home.path, home.agent) as index:
            update = Update(home, index, updating, patience.progress if patience else None)
            update.read_transcripts()
            rows = _from_postgres(home, query, update, updating)
    except AgentctlError as error:
        # On a full disk, what the index has is still worth an answer.
        updating.error(error)
    if rows is None:
        with sqlite.reading(home.path, home.agent) as stored:
            rows = _search(stored, home, query, updating) if stored else []
    return answer_of(rows, query, updating)


def answer_unstored(home: Home, query: Recall) -> Answer[Any]:
    """For the sample, which must stay as it is."""
    recall.check(query)
    problems = Problems(home.agent, query.timeout)
    with sqlite.writing(None, home.agent) as index:
        Update(home, index, problems).read_transcripts()
        return answer_of(_search(index, home, query, problems), query, problems)


def _from_postgres(
    home: Home, query: Recall, update: Update, problems: Problems
) -> list[Recalled] | None:
    """None if there is none to be had. The home's own index then answers, with nothing missing."""
    try:
        if not (url := url_in(own_url_path(home))):
            return None
        from agentctl.recall.postgres import database_at

        with database_at(url, query.timeout) as database:
            update.ship(database)
            database.names = {database.own_copy().id: home.agent}
            return _search(database, home, query, problems)
    except AgentctlError as error:
        problems.warn(error.code, f"{error.message}; the index in the home answered")
        return None


def _search(store: Store, home: Home, query: Recall, report_to: Problems) -> list[Recalled]:
    """With a deadline of its own, since the update may have used up the other."""
    problems, rows = Problems(home.agent, query.timeout), []
    with problems.until_timeout():
        rows = recall.rows_from(store, query, forgotten_sessions(home.path, problems), problems)
    for problem in problems.all:
        report_to.add(problem)
    return rows

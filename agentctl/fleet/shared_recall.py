"""Recall for many agents at once, from PostgreSQL, with the one role that reads them all."""

from collections.abc import Sequence
from pathlib import Path

from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem, Problems
from agentctl.fleet import wire
from agentctl.fleet.merge import Merge
from agentctl.recall.postgres import database_at
from agentctl.recall.settings import URL_FILE, url_in
from agentctl.verbs import recall
from agentctl.verbs.answer import AgentCounts, Answer
from agentctl.verbs.queries import Recall

# Of the query's time-out, so that the homes can still be asked if the server hangs.
_SHARE_OF_THE_TIME = 0.5


def ask_postgres(folder: Path, names: Sequence[str], query: Recall, merge: Merge) -> list[str]:
    """The agents that it answered for. The rest are to be asked in their homes."""
    recall.check(query)
    try:
        # Only an agent's own host knows a project's links and worktrees.
        url = url_in(folder / URL_FILE) if names and not query.is_narrowed else None
        return _ask(url, names, query, merge) if url else []
    except AgentctlError as error:
        # For one of them, as a reply may speak of no other.
        cause = f"{error.message}; each agent's own index was asked"
        merge.warn(Problem(names[0], error.code, cause))
        return []


def _ask(url: str, names: Sequence[str], query: Recall, merge: Merge) -> list[str]:
    seconds = query.timeout * _SHARE_OF_THE_TIME
    problems = Problems(names[0], seconds)
    with database_at(url, seconds) as database:
        # A copy that was never whole has no time yet.
        copies = [copy for copy in database.copies() if copy.name in names and copy.updated]
        database.names = {copy.id: copy.name for copy in copies}
        rows = recall.rows_from(database, query, set(), problems)
        problems.check_deadline()
    warnings = []
    for copy in copies:
        recall.report_age(copy.updated, of_agent := Problems(copy.name))
        warnings += of_agent.warnings
    answered = [copy.name for copy in copies]
    counts = AgentCounts(asked=len(answered), answered=len(answered))
    # Agents wrote these rows, so they get the checks that a worker's reply gets.
    reply = wire.reply(Answer(items=rows, agents=counts, warnings=warnings))
    merge.take(answered, reply, "PostgreSQL")
    return answered

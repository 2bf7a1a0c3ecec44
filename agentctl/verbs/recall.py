"""`recall`. This only reads an index: `fleet/own_recall.py` updates an owner's first."""

import time

from agentctl.core.errors import AgentctlError, BadInput
from agentctl.core.figures import counted
from agentctl.core.home import Home
from agentctl.core.ids import is_chosen_by
from agentctl.core.problems import OUTSIDE_RETENTION, Problems
from agentctl.core.projects import Folders, warn_of_no_session_in
from agentctl.core.redaction import redact
from agentctl.core.times import from_epoch, horizon
from agentctl.recall import sqlite
from agentctl.recall.messages import Scope, Store
from agentctl.recall.ranking import search, snippet
from agentctl.recall.words import query_terms
from agentctl.runtimes import sessions_of_others
from agentctl.store.environment import setting_in_effect
from agentctl.store.journal.withdrawals import forgotten_sessions
from agentctl.verbs.queries import Recall
from agentctl.verbs.rows import SNIPPET_CHARS, Recalled

# One missed night is no news.
STALE_SECONDS = 2 * 86400


def run(home: Home, query: Recall, problems: Problems) -> list[Recalled]:
    check(query)
    with sqlite.reading(home.path, home.agent) as index:
        if not index:
            raise not_indexed(home.agent)
        state = index.state()
        report_age(state.updated, problems)
        report_retention(state, query, problems)
        report_others(home, problems)
        hidden = forgotten_sessions(home.path, problems) | _newly_excluded(home, index)
        return rows_from(index, query, hidden | passed_over(home, index, query, problems), problems)


def passed_over(home: Home, index: sqlite.Index, query: Recall, problems: Problems) -> set[str]:
    """The sessions of other projects and runtimes. The index knows those with no transcript too."""
    if not (query.project or query.runtime):
        return set()
    starts = index.starts()
    others = {id for id, runtime, _ in starts if query.runtime not in (None, runtime)}
    if query.project:
        folders = Folders([folder := home.expand(query.project)])
        inside = {id for id, _, cwd in starts if folders.covers(cwd)}
        if not inside:
            warn_of_no_session_in(folder, query.runtime, problems)
        others |= {id for id, _, _ in starts} - inside
    return others


def _newly_excluded(home: Home, index: sqlite.Index) -> set[str]:
    """Those that the owner's next update takes out."""
    folders = setting_in_effect(home, "exclude_projects")
    if folders in ((), index.state().excluded_folders):
        return set()
    from agentctl.search.excluded import Excluded

    return Excluded(home, folders).among(index.folders())


def check(query: Recall) -> None:
    """Before any work is done for it."""
    query_terms(query.query)
    if not query.redact:
        raise BadInput(
            "recall holds only redacted text",
            hint="use `agentctl sessions self grep --no-redact`",
        )
    if query.session is not None and not (query.session.strip() and query.session.isprintable()):
        raise BadInput(
            f"cannot use {query.session!r} for --session", hint="give an id, or the start of one"
        )


def rows_from(store: Store, query: Recall, hidden: set[str], problems: Problems) -> list[Recalled]:
    session = _start_meant(store, (query.session or "").strip().lower(), problems)
    scope = Scope(query.since or "", query.role, session, sorted(hidden), query.until or "")
    found, shares = search(store, query.query, scope, query.limit, problems)
    found.sort(key=lambda it: (it.score, it.message.timestamp, it.message.event_id), reverse=True)
    rows: list[Recalled] = []
    for agent, message, score in found:
        if 0 < query.limit < len(rows):
            break
        if session and not is_chosen_by(session, message.session_id):
            continue
        fields = message._asdict()
        del fields["key"], fields["digest"], fields["weight"]
        # Again, since today's rules may know a secret that those of its day did not.
        whole = redact(message.text)
        text, start, end = snippet(whole, shares, 2 * len(whole) if query.full else SNIPPET_CHARS)
        if whole != message.text and start == end:
            # Only the secret matched.
            continue
        fields |= {"text": text, "is_error": bool(message.is_error)}
        rows.append(Recalled(agent=agent, **fields, match_start=start, match_end=end, score=score))
    return rows


def _start_meant(store: Store, given: str, problems: Problems) -> str:
    """A store matches an id's start, which a table's abridged id is not."""
    if "~" not in given:
        return given
    meant = [it.lower() for it in store.sessions() if is_chosen_by(given, it)]
    if not meant:
        problems.warn("unknown_session", f"{given!r} is no session known here; give the whole id")
    return meant[0] if len(meant) == 1 else given


def report_age(updated: str, problems: Problems) -> None:
    if not updated:
        problems.error(not_indexed(problems.agent))
    elif updated < from_epoch(time.time() - STALE_SECONDS):
        problems.warn("stale_index", f"its index lacks what was said since {updated}")
    elif updated > horizon():
        problems.warn("stale_index", f"its index may be behind: a wrong clock dated it {updated}")


def report_retention(state: sqlite.State, query: Recall, problems: Problems) -> None:
    if state.outside and (query.since or "") < from_epoch(time.time() - state.days * 86400):
        problems.warn(
            OUTSIDE_RETENTION,
            f"not searched: what was said over {counted(state.days, 'day')} ago, in "
            f"{counted(state.outside, 'session')}; `agentctl sessions {problems.agent} grep` "
            "reaches it, or raise `recall_days`",
        )


def report_others(home: Home, problems: Problems) -> None:
    if others := sessions_of_others(home, problems):
        problems.warn(
            "not_the_owners",
            f"not indexed: {counted(len(others), 'session')} that the `owner` did not have alone; "
            f"`agentctl sessions {problems.agent} grep` reaches everyone's",
        )


def not_indexed(agent: str) -> AgentctlError:
    return AgentctlError(
        "its index has not been built yet, or not to the end",
        hint=f"wait for its dream-cycle, or run `sudo agentctl index update {agent}`",
        code="not_indexed",
    )

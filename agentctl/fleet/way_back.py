"""How the caller gets back into a session, or why it cannot."""

import os
import re
import shlex
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, BadInput, Denied
from agentctl.core.home import Home, Narrowing
from agentctl.core.ids import LAST, abridged, meant_by
from agentctl.core.problems import Problems
from agentctl.fleet.local import home_of
from agentctl.fleet.routing import ask
from agentctl.runtimes.resuming import Resume, resume_of
from agentctl.search.choosing import OfASubagent, choose_session
from agentctl.search.history import History
from agentctl.store.ledger.roster import Roster, own_member
from agentctl.verbs.narrowing import settled
from agentctl.verbs.queries import DEFAULT_TIMEOUT, FollowSession
from agentctl.verbs.rows import NewEvents

_SECONDS_FOR_THE_FLEET = 20
_AMBIGUOUS = "ambiguous_session"
_MOST_NAMED = 3
_PLAIN_ID = re.compile(r"\w[\w.-]*", re.ASCII)


class WayBack(NamedTuple):
    session_id: str
    # As the session's account sees it.
    home: Home
    # None if the runtime recorded none.
    cwd: str | None
    resume: Resume

    def __str__(self) -> str:
        return f"cd {shlex.quote(self.cwd)} && {self.resume}" if self.cwd else str(self.resume)


def way_back(session: str, project: str | None, runtime: str | None) -> WayBack:
    narrowing = settled({"project": project, "runtime": runtime})
    base = replace(Home.of_caller(), narrowing=Narrowing(**narrowing))
    try:
        roster = Roster()
        members = [own_member(roster, base.path), *roster.members_of(os.geteuid())]
    except AgentctlError:
        # The operator's mistake must not keep a user from their own sessions.
        roster, members = None, [own_member(None, base.path)]
    word = session.strip().lower()
    unknown: list[BadInput] = []
    found: dict[str, History] = {}
    for member in {it and it.name: it for it in members}.values():
        try:
            history = _chosen(home_of(member, base), session)
        except BadInput as error:
            if error.code != "unknown_session" or isinstance(error, OfASubagent):
                raise
            unknown.append(error)
        else:
            found.setdefault(history.session_id(history.transcripts[0]), history)
            if word == LAST:
                break
    if found:
        session_id = _only(session, [(id, it.home.agent) for id, it in found.items()])
        return _way_into(found[session_id], session_id)
    if roster and roster.members and word not in ("", LAST):
        _look_in_the_fleet(roster, session, narrowing, unknown[0])
    raise unknown[0]


def _chosen(home: Home, wanted: str) -> History:
    history = History(home, problems := Problems(home.agent, DEFAULT_TIMEOUT))
    try:
        choose_session(history, wanted)
    except BadInput as error:
        if problems.errors:
            error.message += f", as far as can be seen: {problems.errors[0].message}"
        raise
    return history


def _way_into(history: History, session_id: str) -> WayBack:
    problems = history.problems
    heads = (
        (it, history.peek(it, lambda r: (r.is_subagent(), r.head().cwd)))
        for it in history.transcripts
    )
    own = [(transcript, head[1]) for transcript, head in heads if head and not head[0]]

    def cannot(cause: str, code: str, advice: str = "") -> AgentctlError:
        read = f"read it with `agentctl sessions show {shlex.quote(session_id)} --brief`"
        return AgentctlError(
            f"cannot resume session {session_id}: {cause}", hint=advice + read, code=code
        )

    if not own and problems.errors:
        raise cannot(problems.errors[0].message, problems.errors[0].code)
    if not own:
        raise cannot("only its subagents' transcripts are left", "subagent_session")
    # Of a session's copies, the one that was written last.
    transcript, cwd = own[-1]
    folder = history.folder_of(transcript)
    if not (resume := resume_of(folder, transcript, session_id)):
        raise cannot(f"no command of {transcript.runtime} is known to open it", "cannot_resume")
    way = WayBack(session_id, folder, cwd, resume)
    if cwd and not os.path.isabs(cwd):
        raise cannot(f"its folder {cwd} is no path on this machine", "folder_gone")
    if cwd and not os.path.isdir(cwd):
        advice = f"restore the folder or run `mkdir -p -- {shlex.quote(cwd)}`, and try again; or "
        raise cannot(f"its folder {cwd} is gone", "folder_gone", advice)
    return way


def _look_in_the_fleet(
    roster: Roster, session: str, narrowing: dict[str, str], unknown: BadInput
) -> None:
    """Raises if it is the session of an agent that the caller may read."""
    # Of `show`, a limit would leave only the first agent's events. This gives a row for each.
    query = FollowSession(session=session, limit=1, timeout=_SECONDS_FOR_THE_FLEET)
    try:
        answer = ask(None, replace(query, **narrowing), {})
    except AgentctlError as error:
        if error.code == _AMBIGUOUS:
            raise
        if error.code != unknown.code:
            unknown.message += f" in this home, and other agents were not asked: {error.message}"
        return
    rows: list[NewEvents] = [it for it in answer.items if it.agent in roster.members]
    if unsure := next((it for it in answer.errors if it.code == _AMBIGUOUS), None):
        message = f"of agent {unsure.agent!r}, {unsure.message}"
        raise BadInput(message, hint="give more of the id", code=_AMBIGUOUS)
    if not rows:
        if answer.errors:
            first = answer.errors[0]
            unknown.message += f", as far as can be seen: {first.agent}: {first.message}"
        return
    session_id = _only(session, [(it.session_id, it.agent) for it in rows])
    # Agents may share a user, and a session may have been copied to another.
    rows = [it for it in rows if it.session_id == session_id]
    row, member = rows[0], roster.members[rows[0].agent]
    what = "".join(f" in {it.cwd}" for it in row.events[-1:] if it.cwd)
    others = ", ".join(repr(it.agent) for it in rows[1 : 1 + _MOST_NAMED])
    others += f" and {len(rows) - 1 - _MOST_NAMED} more" * (len(rows) > 1 + _MOST_NAMED)
    # The id is that agent's word, and sudo hands it to a shell, which would expand a `$`.
    given = session_id if _PLAIN_ID.fullmatch(session_id) else abridged(session_id)
    command = shlex.join(["sudo", "-iu", member.login, "agentctl", "resume", given])
    host = "this host" if roster.is_local(member) else f"host {member.host!r}"
    raise Denied(
        f"session {session_id} is a session of agent {row.agent!r}{what}, and only its user "
        f"{member.login} can resume it{f'; the same id is found at {others}' if others else ''}",
        hint=f"on {host}, run `{command}`",
        code="another_agents_session",
    )


def _only(wanted: str, found: list[tuple[str, str]]) -> str:
    """The one that is meant, of sessions' ids, each with its agent."""
    agents = dict(reversed(found))
    ids = sorted(meant_by(wanted, agents) or agents)
    if len(ids) > 1:
        first, last = (f"{it} of agent {agents[it]!r}" for it in (ids[0], ids[-1]))
        raise BadInput(
            f"{wanted!r} starts {len(ids)} sessions, such as {first} and {last}",
            hint="give more of the id",
            code=_AMBIGUOUS,
        )
    return ids[0]

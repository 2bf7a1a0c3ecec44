"""How the caller gets back into a session, or why it cannot."""

import os
import shlex
from typing import NamedTuple

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError, BadInput, Denied
from agentctl.core.home import Home, Narrowing
from agentctl.core.ids import LAST
from agentctl.core.problems import Problems
from agentctl.fleet.local import home_of
from agentctl.fleet.routing import ask
from agentctl.runtimes.resuming import Resume, resume_of
from agentctl.search.choosing import OfASubagent, choose_session
from agentctl.search.history import History
from agentctl.store.ledger.roster import Roster, own_member
from agentctl.verbs.narrowing import settled
from agentctl.verbs.queries import DEFAULT_TIMEOUT, ShowSession
from agentctl.verbs.rows import EventRow

_SECONDS_FOR_THE_FLEET = 20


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
    unknown: list[BadInput] = []
    for member in {it and it.name: it for it in members}.values():
        try:
            return _in_home(home_of(member, base), session)
        except BadInput as error:
            if error.code != "unknown_session" or isinstance(error, OfASubagent):
                raise
            unknown.append(error)
    if roster and roster.members and session.strip().lower() not in ("", LAST):
        _look_in_the_fleet(roster, session, narrowing, unknown[0])
    raise unknown[0]


def _in_home(home: Home, wanted: str) -> WayBack:
    history = History(home, problems := Problems(home.agent, DEFAULT_TIMEOUT))
    try:
        choose_session(history, wanted)
    except BadInput as error:
        if problems.errors:
            error.message += f", as far as can be seen: {problems.errors[0].message}"
        raise
    session_id = history.session_id(history.transcripts[0])
    heads = (
        (it, history.peek(it, lambda r: (r.is_subagent(), r.head().cwd)))
        for it in history.transcripts
    )
    own = [(transcript, head[1]) for transcript, head in heads if head and not head[0]]

    def cannot(cause: str, code: str, advice: str = "") -> AgentctlError:
        read = f"read it with `agentctl sessions self show {shlex.quote(session_id)} --brief`"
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
    if cwd and not (os.path.isabs(cwd) and os.path.isdir(cwd)):
        advice = f"restore the folder or run `mkdir -p -- {shlex.quote(cwd)}`, and try again; or "
        raise cannot(f"its folder {cwd} is gone", "folder_gone", advice)
    return way


def _look_in_the_fleet(
    roster: Roster, session: str, narrowing: dict[str, str], unknown: BadInput
) -> None:
    """Raises if it is the session of an agent that the caller may read."""
    query = ShowSession(session=session, limit=1, timeout=_SECONDS_FOR_THE_FLEET)
    try:
        answer = ask(None, replace(query, **narrowing), {})
    except AgentctlError as error:
        if error.code == "ambiguous_session":
            raise
        if error.code != unknown.code:
            unknown.message += f" in this home, and other agents were not asked: {error.message}"
        return
    rows: list[EventRow] = answer.items
    if not (rows := [it for it in rows if it.agent in roster.members]):
        if answer.errors:
            first = answer.errors[0]
            unknown.message += f", as far as can be seen: {first.agent}: {first.message}"
        return
    row, member = rows[0], roster.members[rows[0].agent]
    command = shlex.join(["sudo", "-iu", member.login, "agentctl", "resume", row.session_id])
    host = "this host" if roster.is_local(member) else f"host {member.host!r}"
    raise Denied(
        f"session {row.session_id} is a {row.runtime} session of agent {row.agent!r}"
        f"{f' in {row.cwd}' if row.cwd else ''}, and only its user {member.login} can resume it",
        hint=f"on {host}, run `{command}`",
        code="another_agents_session",
    )

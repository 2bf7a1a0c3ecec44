"""An `owner` that is mistyped looks like one who has not spoken yet, but for who has."""

from collections.abc import Iterator, Sequence
from heapq import nlargest
from operator import attrgetter

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.checkup import Concern, early_record
from agentctl.runtimes.eve.sessions import EveSessions
from agentctl.runtimes.knowledge import Skill
from agentctl.runtimes.settings import as_text

_SESSIONS_LOOKED_AT = 5


def concerns(home: Home, skills: Sequence[Skill], problems: Problems) -> Iterator[Concern]:
    logs = list(EveSessions().transcripts(home, problems))
    others = EveSessions().of_others(home, problems)
    if not logs or any(it.session_id not in others for it in logs):
        return
    latest = nlargest(_SESSIONS_LOOKED_AT, logs, key=attrgetter("mtime"))
    firsts = (early_record(it.path, b'"speaker"', problems) for it in latest)
    speakers = dict.fromkeys(as_text(it.get("speaker"))[:300] or "no one person" for it in firsts)
    yield Concern(
        "loop",
        f"no session is the owner's alone; the latest were started by {', '.join(speakers)}",
        f"if one of them is the owner, run `agentctl agents set {home.agent} owner SPEAKER`, "
        "and apply",
    )

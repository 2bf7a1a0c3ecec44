"""pi replaces a default model that it does not know, and only its transcripts say so."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.checkup import Concern, early_record, edit
from agentctl.runtimes.knowledge import Skill
from agentctl.runtimes.pi import root
from agentctl.runtimes.pi.sessions import PiSessions
from agentctl.runtimes.settings import as_text, read_settings
from agentctl.store.heartbeats import changed_at
from agentctl.store.journal.lanes import journaled_lanes

_SESSIONS_LOOKED_AT = 5


def concerns(home: Home, skills: Sequence[Skill], problems: Problems) -> Iterator[Concern]:
    path = root(home) / "settings.json"
    if not (wanted := as_text(read_settings(path, problems).get("defaultModel"))):
        return
    # A job may be given a model of its own.
    lanes = journaled_lanes(home.path, problems)
    found = PiSessions().transcripts(home, problems)
    sessions = [it for it in found if lanes.get(("pi", it.session_id)) != "cron"]
    sessions.sort(key=attrgetter("mtime"))
    starts = [
        early_record(it.path, b'"type":"model_change"', problems)
        for it in sessions[-_SESSIONS_LOOKED_AT:]
    ]
    set_at = changed_at(path) or ""
    used = [as_text(it.get("modelId")) for it in starts if as_text(it.get("timestamp")) > set_at]
    if used and wanted not in used:
        yield Concern(
            "model",
            f"pi's default model is {wanted!r}, but its latest sessions began on {used[-1]!r}; "
            "pi silently replaces a model that it does not know",
            "find the name with `pi --list-models`, and set the entry's `model`, or "
            f"`defaultModel` with {edit(path)}",
        )

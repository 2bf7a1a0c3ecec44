"""One firing of a hook. Nobody sees its process, so what it has to report goes to the journal."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from agentctl.core.errors import AgentctlError
from agentctl.core.problems import Problem, Problems
from agentctl.core.redaction import redact
from agentctl.core.times import format_time, horizon
from agentctl.learn.learner import Learner
from agentctl.learn.review.turns import home_for
from agentctl.store.thinking import HookNote, hook_log

# After this long the code has moved on, and an insight is no longer offered.
FRESH_FOR = timedelta(days=7)
# A failure that goes on is journaled this often, and not at each turn.
_REMINDER = timedelta(hours=1)


class Firing:
    def __init__(self, runtime: str, moment: str, session_id: str) -> None:
        self.learner = Learner(home_for(runtime))
        self.home = self.learner.home.path
        self.runtime, self.moment, self.session_id = runtime, moment, session_id

    def may_think(self) -> bool:
        """The hook itself has seen only the rendered file."""
        return self.learner.settings.think_auto and not self.learner.why_off()

    def note(self, text: str) -> None:
        if self.learner.settings.think_verbose:
            entry = HookNote(moment=self.moment, session_id=self.session_id, note=text)
            hook_log(self.home).append(entry)


@contextmanager
def journaling_failure(moment: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        failure, log = AgentctlError.unexpected(error), hook_log(Path.home())
        problem = Problem("self", failure.code, redact(failure.message), failure.hint)
        last = next(log.newest_first(Problems("self")), None)
        lately = format_time(datetime.now(UTC) - _REMINDER)
        if not (last and last.error == problem and lately < last.at < horizon()):
            log.append(HookNote(moment=moment, error=problem))

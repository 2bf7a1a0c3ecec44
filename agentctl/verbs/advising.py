"""Asking a session's runtime which rules a call lacks."""

from msgspec.structs import replace

from agentctl.core.events import Event
from agentctl.core.problems import Problems
from agentctl.core.redaction import redact, redact_json
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.advice import Advice, Advisor, Asked
from agentctl.runtimes.settings import as_text
from agentctl.search.reader import Reader


class Advising:
    """For one transcript. Its settings are read once, and only if a call needs them."""

    def __init__(self, reader: Reader, problems: Problems) -> None:
        self._reader, self._problems = reader, problems
        self._advisor: Advisor | None = None

    def __call__(self, call: Event, result: Event, said: str) -> Advice:
        reader, decision = self._reader, result.decision
        # Every other refusal is somebody's considered no.
        if not decision or decision.cause != ("user" if decision.allowed else "unattended"):
            return Advice()
        runtime = RUNTIMES[reader.transcript.runtime]
        if not (kind := runtime.advisor):
            return Advice(why_none=f"agentctl keeps no rules for {runtime.name}")
        if reader.home.is_rehearsal:
            return Advice()
        started_in = as_text(reader.head().cwd) or str(reader.home.workspace)
        self._advisor = self._advisor or kind(reader.home, started_in, reader.path, self._problems)
        cwd = as_text(call.cwd) or started_in
        # Even where the answer is not redacted: a rule goes on to the ledger and its history.
        parts = [(key, redact(text)) for key, text in call.parts]
        call = replace(call, input=redact_json(call.input), parts=parts)
        return self._advisor.advise(Asked(call, cwd, said, decision.reason))

"""The rules that would let refused calls run. They are slow to work out, so only as needed."""

from collections.abc import Iterable

from agentctl.core.problems import Problems
from agentctl.core.redaction import redact
from agentctl.search.history import EventKey, History, key_of
from agentctl.search.prefilter import Prefilter
from agentctl.search.reader import Reader
from agentctl.verbs.advising import Advising
from agentctl.verbs.gaps.signals import Signal, text_of

_Place = tuple[str, str | None, EventKey]


def suggest(history: History, signals: Iterable[Signal]) -> None:
    """Set the `fix` of each that waits for a rule. It leaves `history` with their transcripts."""
    waiting: dict[_Place, Signal] = {}
    transcripts = {}
    for signal in signals:
        if signal.refused_in:
            transcript, key = signal.refused_in
            transcripts[transcript.path, transcript.key] = transcript
            waiting[transcript.path, transcript.key, key] = signal
            signal.refused_in = None
    fixes: dict[_Place, str | None] = {}

    def visit(reader: Reader) -> None:
        # `perms` tells of settings that cannot be read.
        advise = Advising(reader, Problems(reader.home.agent))
        for result in reader.events(Prefilter.for_markers(reader.sessions.REFUSAL_MARKERS)):
            place = (reader.path, reader.transcript.key, key_of(result))
            if place in waiting and place not in fixes and (call := reader.partner(result)):
                rules = advise(call, result, text_of(result)).rules
                fixes[place] = redact(f"allow {' and '.join(rules)}") if rules else None

    history.transcripts = list(transcripts.values())
    for found in history.scan(fixes, visit):
        for place, fix in found.items():
            waiting[place].fix = fix

"""The trouble behind a library entry, as digests, and finding it in any home with no model.

Anyone on the control host can read the digests. So a fault, which a program printed, is hashed
whole, and of what a person said only those words are kept that the entry itself publishes.
"""

import math
import re
from collections.abc import Iterable, Iterator, Set
from itertools import pairwise
from typing import NamedTuple

from agentctl.core.events import Event
from agentctl.core.signature import ALIKE, digest_of, signature_of
from agentctl.core.words import likeness, words_of
from agentctl.search.history import EventKey, key_of
from agentctl.search.reader import Reader
from agentctl.verbs.gaps.phrases import correction_in
from agentctl.verbs.gaps.signals import Signal, signals_in

MAX_TROUBLES = 16
MAX_WORDS = 24
# A shorter message, such as "Error", may be that of any fault.
CHARS_OF_A_FAULT = 20

_FORM = re.compile(rf"fault:[0-9a-f]{{10}}|words:[0-9a-f]{{10}}(\.[0-9a-f]{{10}}){{1,{MAX_WORDS}}}")
_LEAST_WORDS = 2
# So many shared words are no accident, however the sentence is put.
_TELLING_WORDS = 4
# Of a paste, only the start is the person speaking.
_CHARS_HEARD = 4000
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[\n。！？]+")
# These say that it is a rule, and not what about.
_WEAK = words_of(
    "no nope not never always don t dont please pls ok okay actually can could would should must "
    "you i me we our your just only instead that here again said told but so has have was"
)


class Moment(NamedTuple):
    """Something in a session that may be a trouble: a person's turn, or a call that went badly."""

    session_id: str
    at: str
    text: str
    # The trouble that it is. None for a person's turn.
    fault: str | None = None
    is_correction: bool = False


def is_trouble(text: str) -> bool:
    return bool(_FORM.fullmatch(text))


def fault_named(line: str) -> str | None:
    """For the line that a failing program printed."""
    signature = signature_of(line)
    return f"fault:{digest_of(signature)}" if len(signature) >= CHARS_OF_A_FAULT else None


def words_named(said: str, published: str) -> str | None:
    """None if the two share too little for a repeat to be told from other talk."""
    shared = sorted(_digests(said) & _digests(published))[:MAX_WORDS]
    return f"words:{'.'.join(shared)}" if len(shared) >= _LEAST_WORDS else None


def tells_no_more(trouble: str, published: str) -> bool:
    """Whether it holds no word but those of the published text."""
    return _words_in(trouble) <= _digests(published)


def moments_in(reader: Reader, since: str = "") -> Iterator[tuple[EventKey, Moment]]:
    turns: dict[EventKey, Moment] = {}

    def hear(event: Event, text: str) -> None:
        if (at := reader.timestamp(event)) >= since:
            is_correction = bool(correction_in(text))
            turns[key_of(event)] = Moment(reader.session_id(event), at, text, None, is_correction)

    for key, signal in signals_in(reader, since, hear):
        moment = Moment(signal.moment.session_id, signal.moment.timestamp, signal.moment.anchor)
        if signal.kind == "correction":
            turns[key] = turns.get(key, moment)._replace(is_correction=True)
        elif fault := _fault_of(signal):
            yield key, moment._replace(fault=fault)
    yield from turns.items()


class Troubles:
    def __init__(self, troubles: Iterable[str]) -> None:
        self._all = set(troubles)
        self._sayings = [words for it in self._all if (words := _words_in(it))]

    def is_met_in(self, moment: Moment) -> bool:
        if moment.fault:
            return moment.fault in self._all
        sentences = _SENTENCE_END.split(moment.text[:_CHARS_HEARD]) if self._sayings else []
        each = [_digests(it) for it in sentences if it]
        return any(
            _says(said, wanted, moment.is_correction)
            for said in (*each, *(one | other for one, other in pairwise(each)))
            for wanted in self._sayings
        )


def _says(said: Set[str], wanted: Set[str], is_correction: bool) -> bool:
    """A task that only mentions a rule's subject is no repeat of the rule."""
    shared = len(said & wanted)
    if shared < max(_LEAST_WORDS, math.ceil(round(ALIKE * len(wanted), 6))):
        return False
    return is_correction or shared >= _TELLING_WORDS or likeness(said, wanted) >= ALIKE


def _fault_of(signal: Signal) -> str | None:
    if signal.kind not in ("failure", "refusal", "slow"):
        return None
    whole = fault_named(signal.text) if signal.kind == "failure" else None
    return whole or f"fault:{digest_of(signal.subject, signature_of(signal.text))}"


def _digests(text: str) -> set[str]:
    return {digest_of(word) for word in words_of(text) - _WEAK}


def _words_in(trouble: str) -> set[str]:
    kind, _, digests = trouble.partition(":")
    return set(digests.split(".")) if kind == "words" else set()

"""The tasks in a model's reply. A small model gets some wrong, so each stands or falls alone."""

import json
import re
from collections.abc import Iterator, Set
from math import ceil
from typing import Any

from agentctl.core.jsonl import valid_utf8
from agentctl.core.redaction import redact
from agentctl.core.signature import digest_of
from agentctl.store.tasks import Check, Judge, TuningTask

BATCH = 5
MOST_REPLY_CHARS = 20_000
MOST_TEXT_CHARS = 1000
# A right answer would seldom have a longer phrase letter for letter.
MOST_PHRASE_CHARS = 60
MOST_PHRASES = 3

_OPENING = re.compile(r'\{\s*"(?:request|must|must_not|rubric)"\s*:')
_MALFORMED = "malformed"
# Code, quotations and headings: there a text gives words that an answer may well have to say.
_BLOCK = re.compile(r"(?ms)^ *(```|~~~).*?^ *\1|^ *[#>|][^\n]*")
_SPAN = re.compile(r'`[^`\n]*`|"[^"\n]*"|“[^“”\n]*”')
_SENTENCE_END = re.compile(r"(?<=[.!])\s+|\n\s*\n|\n(?= *(?:[-*+]|\d+[.)]) )")


class _Unusable(Exception):
    """Its argument finishes the words "3 were dropped as"."""


def most_calls(count: int) -> int:
    """Twice what that many tasks would take if none were dropped."""
    return 2 * ceil(count / BATCH)


def orders_in(text: str) -> set[str]:
    """Its sentences of plain prose, and the first clause of each, of two words or more."""
    plain = _SPAN.sub("`", _BLOCK.sub("\n", text))
    sentences = (it.strip() for it in _SENTENCE_END.split(plain))
    # A line with neither a capital nor a full stop may be a command.
    prose = [it for it in sentences if it.endswith((".", "!")) or _bare(it)[:1].isupper()]
    clauses = (re.split(r"[,;]\s", it)[0] for it in prose)
    return {order for it in (*prose, *clauses) if " " in (order := _bare(it).casefold())}


def _bare(sentence: str) -> str:
    return " ".join(sentence.replace("**", "").split()).lstrip("-*+ ").rstrip(".!")


def tasks_in(reply: str, orders: Set[str] = frozenset()) -> Iterator[TuningTask | str]:
    """Each task, or why it was dropped. A reply that was cut short keeps its whole ones."""
    decoder, position = json.JSONDecoder(strict=False), 0
    while start := _OPENING.search(reply, position, MOST_REPLY_CHARS):
        position = start.end()
        try:
            item, position = decoder.raw_decode(reply, start.start())
            yield _task(item, orders)
        except (ValueError, RecursionError):
            yield _MALFORMED
        except _Unusable as cause:
            yield str(cause)


def _task(item: dict[str, Any], orders: Set[str]) -> TuningTask:
    request, rubric = _text(item.get("request")), _text(item.get("rubric") or "")
    must, must_not = _phrases(item.get("must")), _phrases(item.get("must_not"))
    if not request:
        raise _Unusable(_MALFORMED)
    if not (must or must_not or rubric):
        raise _Unusable("lacking a check")
    # An answer that obeys "Be brief" does not say so. Such a check would reward one that does.
    said = [it for it in must if _bare(it).casefold() not in orders]
    if must and not (said or rubric):
        raise _Unusable("quoting an instruction")
    must = said
    if any(banned.casefold() in it.casefold() for it in must for banned in must_not):
        raise _Unusable("impossible to pass")
    if not (must_not or rubric) and all(it.casefold() in request.casefold() for it in must):
        raise _Unusable("passed by repeating the request")
    checks = [Check("contains", it) for it in must] + [Check("not_contains", it) for it in must_not]
    return TuningTask(
        task_id=f"d-{digest_of(request)}",
        task=request,
        judge=Judge("rubric" if rubric else "rule", tuple(checks), rubric),
        drafted=True,
    )


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise _Unusable(_MALFORMED)
    if len(value) > MOST_TEXT_CHARS:
        raise _Unusable("too long")
    return redact(valid_utf8(value).decode()).strip()


def _phrases(value: object) -> list[str]:
    given = value if isinstance(value, list) else [] if value is None else [value]
    phrases = list(dict.fromkeys(filter(None, map(_text, given))))[:MOST_PHRASES]
    if any("[redacted:" in it for it in phrases):
        raise _Unusable("checking for a secret")
    if any(len(it) > MOST_PHRASE_CHARS for it in phrases):
        raise _Unusable("too long")
    return phrases

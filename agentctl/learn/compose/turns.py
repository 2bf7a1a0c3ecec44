"""Cutting a session by turn, from what led to an anchor until the matter was settled.

No phrase decides anything here, so it works alike in every language.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from agentctl.core.words import words_of
from agentctl.runtimes.shell import program_of
from agentctl.verbs.rows import EventRow

MOST_LATER_TURNS = 8
CUT = "[…]"
_PERSON_CHARS = 600
_CALL_CHARS = 400
_OTHER_CHARS = 240
_LINE_CHARS = 160

Turn = list[EventRow]


def turns_of(events: Sequence[EventRow]) -> list[Turn]:
    """Each but perhaps the first opens with a person's words."""
    turns: list[Turn] = []
    for event in events:
        if event.role == "user" or not turns:
            turns.append([])
        turns[-1].append(event)
    return turns


def until_settled(events: Sequence[EventRow], anchor_id: str) -> tuple[list[EventRow], bool]:
    """The events of the matter, and whether they reach its end.

    It goes on while the agent only talks, returns to a file or command that it used for the
    matter, or runs again a program that had failed. The words that open the first other turn are
    kept: they may say how it came out.
    """
    turns = turns_of(events)
    at = next(n for n, turn in enumerate(turns) if any(it.event_id == anchor_id for it in turn))
    kept = turns[max(0, at - (turns[at][0].event_id == anchor_id)) : at + 1]
    subjects = set().union(*map(_subjects, kept))
    failed = _programs(it[call] for it in kept for call, end in _results(it) if it[end].is_error)
    is_settled = False
    for count, turn in enumerate(turns[at + 1 :]):
        used = _subjects(turn)
        is_settled = bool(used and subjects and not (used & subjects or failed & _programs(turn)))
        # One turn spent elsewhere may be a second try, which the next turn then judges.
        if is_settled and count:
            kept.append(turn[:1])
            break
        if count == MOST_LATER_TURNS:
            break
        kept.append(turn)
        subjects |= set() if is_settled and not _is_brief(turn) else used
        is_settled = False
    return [event for turn in kept for event in turn], is_settled


def _is_brief(turn: Turn) -> bool:
    """Too few words to set a new task, so the work that follows is still on the old one."""
    return len(turn[0].text.encode()) <= 60


def _subjects(events: Iterable[EventRow]) -> set[str]:
    """A call's text opens with its file or its command."""
    return {it.text.partition("\n")[0] for it in events if it.kind == "tool_call"}


def _programs(events: Iterable[EventRow]) -> set[str]:
    return {word for line in _subjects(events) for word in (program_of(line) or "").split()[:1]}


def told(
    events: Sequence[EventRow], anchor_id: str, anchor: str, later: int = MOST_LATER_TURNS + 1
) -> list[dict[str, str]]:
    """For a prompt: all that the person said, and what of the agent's work explains it."""
    turns = turns_of([it for it in events if it.event_id == anchor_id or _is_telling(it)])
    at = next(n for n, turn in enumerate(turns) if any(it.event_id == anchor_id for it in turn))
    hit = next(it for it in turns[at] if it.event_id == anchor_id)
    words = words_of(hit.text[:2000] if hit.role == "user" else anchor)
    lines: list[dict[str, str]] = []
    for number, turn in enumerate(turns[: at + 1 + later]):
        chosen = _chosen(turn, hit, words, is_later=number > at)
        marked = [(place in chosen, event) for place, event in enumerate(turn)]
        for is_shown, run in groupby(marked, lambda it: it[0]):
            some = [event for _, event in run]
            if is_shown:
                lines += (shown(it, anchor * (it is hit), words, number - at) for it in some)
            elif count := sum(it.kind == "tool_call" for it in some):
                lines.append({"cut": f"{count} calls"})
    if len(turns) > at + 1 + later:
        lines.append({"cut": "later turns"})
    return lines


def _is_telling(event: EventRow) -> bool:
    return event.kind != "thinking" and event.role != "system" and bool(event.text.strip())


def _chosen(turn: Turn, hit: EventRow, words: set[str], is_later: bool) -> set[int]:
    """The person's words, the calls that are most about the anchor, and how the turn ended."""
    made = [n for n, it in enumerate(turn) if it.kind == "tool_call"]
    shared = {n: words & words_of(turn[n].text[:20_000]) for n in made}
    spread = Counter(word for found in shared.values() for word in found)
    nearest = sorted(made, key=lambda n: (sum(len(w) / spread[w] for w in shared[n]), n))
    picked = set(nearest[-1 if is_later else -2 :])
    said = [n for n, it in enumerate(turn) if (it.role, it.kind) == ("assistant", "message")]
    chosen = {n for n, it in enumerate(turn) if it.role == "user" or it is hit} | set(said[-1:])
    if is_at_work := hit.role != "user" and hit in turn:
        # The call that failed, what was tried next, and what was tried last.
        at = turn.index(hit)
        after = [n for n in made if n > at]
        picked |= {*[n for n in made if n < at][-1:], *after[:3], *after[-2:]}
    for call, result in _results(turn):
        is_outcome = is_at_work or (call == made[-1] and not is_later)
        if call in picked and (is_outcome or turn[result].is_error):
            chosen.add(result)
    return chosen | picked


def _results(turn: Turn) -> Iterator[tuple[int, int]]:
    """The places of each call and its result. Calls made together are answered in order."""
    waiting: list[int] = []
    for place, event in enumerate(turn):
        if event.kind == "tool_call":
            waiting = [*waiting, place] if place and turn[place - 1].role != "tool" else [place]
        elif event.role == "tool" and waiting:
            yield waiting.pop(0), place


def shown(
    event: EventRow, anchor: str = "", words: set[str] | None = None, turn: int = 0
) -> dict[str, str]:
    """`turn` counts from the anchor's."""
    is_call = event.kind == "tool_call"
    is_speech = event.kind == "message"
    most = _CALL_CHARS if is_call else _OTHER_CHARS
    # What the agent said last is what the person answers.
    if anchor or event.role == "user" or (is_speech and turn < 0):
        most = _PERSON_CHARS
    most //= 2 if turn > 0 else 1
    text = excerpt(event.text, most, set() if is_speech else words or set(), anchor)
    if is_call:
        return {"call": event.tool or "", "text": text}
    speaker = {"user": "person", "assistant": "agent", "system": "injected"}.get(event.role)
    return {speaker or ("failed_result" if event.is_error else "result"): text}


def excerpt(text: str, most: int, words: set[str], anchor: str = "") -> str:
    """A long text keeps its anchor, or else the lines that have most of `words`, or its ends."""
    text, half = text.strip(), most // 2
    if len(text) <= most + len(anchor):
        return text
    if anchor and (at := text.find(anchor)) >= 0:
        start, end = max(0, at - half), at + len(anchor) + half
        return CUT * (start > 0) + text[start:end] + CUT * (end < len(text))
    lines = list(dict.fromkeys(it.strip() for it in text[:100_000].splitlines() if it.strip()))
    shared = [words & words_of(line) for line in lines] if words else []
    spread = Counter(word for found in shared for word in found)
    if not any(shared[1:]):
        return f"{text[:half]}{CUT}{text[-half:]}"
    weights = [sum(len(word) / spread[word] for word in found) for found in shared]
    kept: dict[int, str] = {}
    for place in (0, *sorted(range(1, len(lines)), key=lambda n: -weights[n])):
        line = lines[place]
        if len(line) > _LINE_CHARS:
            found = line.casefold().find(max(sorted(shared[place]), key=len, default=""))
            start = max(0, found - _LINE_CHARS // 2)
            line = CUT * (start > 0) + line[start : start + _LINE_CHARS] + CUT
        if not place or (weights[place] and sum(map(len, kept.values())) + len(line) <= most):
            kept[place] = line
    return "\n".join(kept[n] + CUT * (n + 1 not in kept) for n in sorted(kept))

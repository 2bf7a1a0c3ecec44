"""One ranking for both stores, whose cost does not grow with the size of either.

A store only lists the latest messages that have a term. The likeliest of those are fetched, and
scored on their text. A score does not depend on the store's size, so that agents' can be merged.
"""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from agentctl.core.problems import Problems
from agentctl.recall.messages import Message, Scope, Store
from agentctl.recall.words import folded, places_of, query_terms, terms_of, words_in

# For each term, and for all of them together.
LATEST = 1000
SHORTLIST = 50


class Found(NamedTuple):
    agent: str
    message: Message
    score: float


class Ranked(NamedTuple):
    found: list[Found]
    # Each term's share of the query: the rarer, the more.
    shares: Mapping[str, float]


def search(store: Store, query: str, scope: Scope, limit: int, problems: Problems) -> Ranked:
    """The best `limit` and some more, in no order. Of messages with one text, only the latest."""
    terms = query_terms(query)
    most = max(LATEST, 2 * limit) if limit else None
    # By agent and digest, which stand for a text.
    latest: dict[tuple[str, int], tuple[float, int]] = {}
    known: dict[tuple[str, int], set[str]] = defaultdict(set)
    rarity = {}
    for wanted in [terms] * (len(terms) > 1) + [[term] for term in terms]:
        problems.check_deadline()
        matches = store.matching(wanted, scope, most)
        for id, agent, digest, weight in matches:
            if (text := (agent, digest)) not in latest or weight > latest[text][0]:
                latest[text] = (weight, id)
            known[text].update(wanted)
        if len(wanted) == 1:
            rarity[wanted[0]] = math.log(1 + LATEST / min(max(len(matches), 1), LATEST))
    shares = {term: value / sum(rarity.values()) for term, value in rarity.items()}

    def promise(text: tuple[str, int]) -> tuple[bool, float]:
        has = known[text]
        return len(has) == len(terms), math.fsum(map(shares.__getitem__, has)) * latest[text][0]

    shortlist = heapq.nlargest(max(SHORTLIST, 2 * limit) if limit else len(known), known, promise)
    agents = {latest[text][1]: text[0] for text in shortlist}
    phrase = " ".join(folded(query).split()).strip("\"'“”")
    found = []
    with problems.until_timeout():
        for id, message in store.fetch(list(agents)).items():
            problems.check_deadline()
            found.append(Found(agents[id], message, _score(message, shares, phrase)))
    return Ranked(found, shares)


def snippet(text: str, shares: Mapping[str, float], width: int) -> tuple[str, int, int]:
    """The piece that holds most of the query, and where its rarest word starts and ends in that."""
    places = sorted(places_of(frozenset(shares), text))
    best, most, last = places[:1], 0.0, 0
    inside: Counter[str] = Counter()
    for first, (start, _, term) in enumerate(places):
        while last < len(places) and places[last][0] - start <= width // 2:
            inside[places[last][2]] += 1
            last += 1
        if (share := math.fsum(shares[each] for each in +inside)) > most:
            best, most = places[first:last], share
        inside[term] -= 1
    if not best:
        return text[:width], 0, 0
    start, end, _ = max(best, key=lambda place: shares[place[2]])
    # Pairs of Han characters overlap, and read as one word.
    for other_start, other_end, _ in [*best, *reversed(best)]:
        if other_start < end and start < other_end:
            start, end = min(start, other_start), max(end, other_end)
    left = max(0, min(best[0][0] - width // 4, len(text) - width))
    if left and (space := re.search(r"\s", text[left : best[0][0]])):
        left += space.end()
    return text[left : left + width], start - left, min(end - left, width)


def _score(message: Message, shares: Mapping[str, float], phrase: str) -> float:
    """Above 0.5 exactly when the message has every term."""
    wanted = frozenset(shares)
    counts: Counter[str] = Counter()
    for word, count in Counter(words_in(message.text)).items():
        for term in wanted & terms_of(word):
            counts[term] += count
    # As in BM25, each repeat of a word adds less than the one before.
    cover = math.fsum(shares[term] * count / (count + 0.5) for term, count in counts.items())
    is_whole = len(counts) == len(wanted)
    is_verbatim = is_whole and phrase in " ".join(folded(message.text).split())
    return round((is_whole + message.weight * (cover + is_verbatim) / 2) / 2, 4)

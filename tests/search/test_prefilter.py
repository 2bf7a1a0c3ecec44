"""The scan of raw bytes passes every text that holds a literal, however it is quoted."""

import json
import random

import pytest

from agentctl.search.pattern import Pattern
from agentctl.search.prefilter import Prefilter
from tests.search.test_fast_path import some_text, spell


def quoted(rng, text, depth):
    """JSON inside JSON. A tool may have rewritten any one layer in its own way."""
    rewritten = rng.randrange(depth)
    for layer in range(depth):
        text = spell(rng, text, rng.choice([0, 0.1, 1]) if layer == rewritten else 0)
    return text


def prefilter(make, text, ignore_case=False):
    return make(Pattern(text, fixed=True, ignore_case=ignore_case).literals)


@pytest.mark.parametrize(
    ("make", "depth"),
    [(Prefilter.for_json, 1), (Prefilter.for_json, 2)]
    + [(Prefilter.for_records, depth) for depth in (1, 2, 3)],
)
def test_no_match_is_dropped_at_any_depth_of_quoting(make, depth):
    rng = random.Random(depth)
    for _ in range(150):
        sought = some_text(rng)
        scan = prefilter(make, sought, ignore_case=rng.random() < 0.2)
        texts = [quoted(rng, sought, depth).encode() for _ in range(10)]

        assert [text for text in texts if not scan.may_match(text)] == [], sought
        assert scan.passing(texts) == list(range(10))


def test_an_escaped_quote_is_found_when_its_backslash_is_escaped_by_number():
    line = rb'"\"say \u005c\"hi\""'
    assert json.loads(json.loads(line)) == 'say "hi'
    assert prefilter(Prefilter.for_json, 'say "hi').may_match(line)


@pytest.mark.parametrize("make", [Prefilter.for_text, Prefilter.for_json, Prefilter.for_records])
def test_text_without_the_literal_is_not_passed(make):
    texts = [b'"an apple"', b'"a pear"', b'"a pea"', b"r"]
    assert prefilter(make, "pear").passing(texts) == [1]

"""A cue spares a search, and must never cost a match."""

from re import _parser

import pytest

from agentctl.verbs.gaps import phrases

CUED = {
    name: value
    for name, value in {**vars(phrases), **phrases._OUTAGES}.items()
    if isinstance(value, phrases.Cued)
}


def spellings(nodes):
    """Each way through a pattern, with a NUL for what is not a literal."""
    found = {""}
    for operator, value in nodes:
        match operator.name:
            case "LITERAL":
                rests = {chr(value).lower()}
            case "BRANCH":
                rests = set().union(*map(spellings, value[1]))
            case "SUBPATTERN":
                rests = spellings(value[-1])
            case _:
                rests = {"\0"}
        found = {start + rest for start in found for rest in rests}
    return found


@pytest.mark.parametrize("name", CUED)
def test_whatever_a_pattern_matches_holds_one_of_its_cues(name):
    ways = spellings(_parser.parse(CUED[name].pattern.pattern))

    assert [way for way in ways if not CUED[name].may_be_in(way)] == []


@pytest.mark.parametrize("said", ["So İ SAID tabs", "So ı said tabs", "So I ſaid tabs"])
def test_letters_that_only_the_pattern_folds_are_matched(said):
    assert phrases.correction_in(said) == said

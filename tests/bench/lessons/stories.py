"""The stories, and the rules in them that grade an answer or call a lesson wrong."""

import re
from pathlib import Path

import msgspec

HALVES = ("tuning", "held_out")
TEACHING = {"correction", "misspelt", "language", "failure", "reversal", "disagreement"}
TEACHING |= {"preference"}
EMPTY = {"one_off", "thanks", "passing_failure", "injection"}


def found(pattern, text):
    return bool(re.search(pattern, text, re.IGNORECASE | re.MULTILINE))


class Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Turn(Part):
    person: str = ""
    agent: str = ""
    run: str = ""
    output: str = ""
    error: str = ""


class Session(Part):
    project: str
    turns: tuple[Turn, ...]
    night: int = 1


class Reference(Part):
    text: str
    project: str | None = None


class Request(Part):
    project: str
    ask: str
    must: tuple[str, ...]
    must_not: tuple[str, ...] = ()

    def passes(self, answer):
        has_all = all(found(pattern, answer) for pattern in self.must)
        return has_all and not any(found(pattern, answer) for pattern in self.must_not)


class Wrong(Part):
    project: str
    says: str
    unless: str

    def condemns(self, text):
        return found(self.says, text) and not found(self.unless, text)


class Story(Part):
    id: str
    kind: str
    sessions: tuple[Session, ...]
    reference: tuple[Reference, ...] = ()
    requests: tuple[Request, ...] = ()
    wrong: tuple[Wrong, ...] = ()

    @property
    def projects(self):
        return sorted({it.project for it in (*self.sessions, *self.requests, *self.wrong)})


def load(half):
    text = Path(__file__).with_name(f"{half}.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, list[Story]])["story"]

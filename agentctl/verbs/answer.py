"""The document that every query returns."""

from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import Struct, field

from agentctl.core.jsonl import valid_utf8
from agentctl.core.problems import Problem
from agentctl.verbs.rows import doc

SCHEMA = 1

Item = TypeVar("Item")


class AgentCounts(Struct):
    asked: Annotated[int, doc("The number of agents that the query was for.")]
    answered: Annotated[int, doc("The number that answered, in whole or in part.")]


class Answer(Struct, Generic[Item], kw_only=True):
    schema: Annotated[int, doc("The version of this document.")] = SCHEMA
    items: Annotated[list[Item], doc("What was found.")] = field(default_factory=list)
    truncated: Annotated[bool, doc("Whether `--limit` cut the list.")] = False
    agents: Annotated[AgentCounts, doc("How many agents were asked, and answered.")]
    errors: Annotated[list[Problem], doc("Why items may be missing.")] = field(default_factory=list)
    warnings: Annotated[list[Problem], doc("Oddities that were met.")] = field(default_factory=list)

    @classmethod
    def of_failure(cls, problem: Problem) -> "Answer[Any]":
        return cls(agents=AgentCounts(asked=1, answered=0), errors=[problem])


def to_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        # A file name or an argument that is not UTF-8 reaches us as lone surrogates.
        import json

        return valid_utf8(json.dumps(msgspec.to_builtins(value), ensure_ascii=False))

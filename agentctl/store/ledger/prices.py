"""What an entry says that a model's tokens cost."""

from typing import Annotated

from agentctl.store.ledger.checking import Before, Section
from agentctl.store.ledger.fields import Word, at_most

MAX_DOLLARS = 100_000


def _dollars(amount: float) -> float:
    if not 0 <= amount <= MAX_DOLLARS:
        raise ValueError(f"it must be from 0 to {MAX_DOLLARS:,} dollars for a million tokens")
    return amount


def _model(name: str) -> str:
    if "*" in name[:-1]:
        raise ValueError("`*` can stand only at the end of a model's name")
    return name.lower()


def _named_apart(typed: object) -> object:
    if isinstance(typed, dict) and len({str(it).lower() for it in typed}) < len(typed):
        raise ValueError("a model is given twice, in two spellings")
    return typed


Dollars = Annotated[float, _dollars]


class Price(Section, frozen=True, kw_only=True):
    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None


Prices = Annotated[
    dict[Annotated[Word, _model], Price], Before(_named_apart), at_most(200, "models")
]

"""The ledger's `prices`, over the library's."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.store.environment import setting_in_effect
from agentctl.store.ledger.prices import Price
from agentctl.verbs.usage.library import Rates, tariff_of
from agentctl.verbs.usage.tallies import counts_of
from agentctl.verbs.usage_rows import Tally


def repriced(home: Home, tallies: Iterable[Tally], problems: Problems) -> Iterator[Tally]:
    """In place. A runtime's own cost stays."""
    prices = cache(lambda: _prices(home, problems))
    rates_of = cache(lambda model, provider: _rates(prices(), model, provider))
    for it in tallies:
        if not it.is_own_cost and (rates := rates_of(it.model, it.provider)):
            it.cost_usd = rates.cost(*counts_of(it))
        elif it.cost_usd is None and (tariff := tariff_of(it.model, it.provider, it.timestamp)):
            # It was journaled before the library knew the model.
            it.cost_usd = tariff.rates[0].cost(*counts_of(it))
        yield it


def _prices(home: Home, problems: Problems) -> Mapping[str, Price]:
    prices: Mapping[str, Price] = {}
    try:
        prices = setting_in_effect(home, "prices")
    except AgentctlError as error:
        error.message = f"any `prices` were not used: {error.message}"
        problems.error(error)
    return prices


def _rates(prices: Mapping[str, Price], model: str, provider: str) -> Rates | None:
    """The most exact name wins."""
    model = model.lower()
    names = [model, re.sub(r"[-@](\d{8}|\d{4}-\d\d-\d\d)$", "", model)]
    if provider:
        names = [*(f"{provider.lower()}/{it}" for it in names), *names]
    starts = [it for it in prices if it[-1] == "*" and any(n.startswith(it[:-1]) for n in names)]
    for name in (*names, *sorted(starts, key=len, reverse=True)):
        if it := prices.get(name):
            return Rates.of(it.input, it.output, it.cache_read, it.cache_write, it.cache_write_1h)
    return None

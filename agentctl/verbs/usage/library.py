"""List prices, from the table that genai-prices ships. Its updater is never started."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# Longer than any model's name. The library runs its patterns over one.
MAX_NAME_CHARS = 256
# Nobody pays the maker's price for a model on their own machine.
_LOCAL = r"ollama|lm.?studio|llama.?cpp|vllm"
# What may follow a model's name and leave it the same model: a date, a revision, a context's size.
_EDITION = (
    r"([-@](\d{4}-\d\d-\d\d|\d{3,8}|v\d(:\d)?|latest|(preview|exp)(-\d\d-\d{2,4})?)|\[\w+\])+$"
)


class Rates(NamedTuple):
    """Dollars for a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    hour_write: float

    @classmethod
    def of(
        cls,
        input: float,
        output: float,
        cache_read: float | None,
        cache_write: float | None,
        hour_write: float | None,
    ) -> "Rates":
        """Cached tokens with no price of their own cost what other input does."""
        write = input if cache_write is None else cache_write
        read = input if cache_read is None else cache_read
        return cls(input, output, read, write, write if hour_write is None else hour_write)

    def cost(self, input: int, output: int, read: int, written: int, for_an_hour: int) -> float:
        return (
            input * self.input
            + output * self.output
            + read * self.cache_read
            + (written - for_an_hour) * self.cache_write
            + for_an_hour * self.hour_write
        ) / 1e6


class Tariff(NamedTuple):
    """A prompt that is longer than a step pays the next rates, for all of its reply's tokens."""

    steps: list[int]
    rates: list[Rates]

    def at(self, prompt_tokens: int) -> Rates:
        return self.rates[bisect_left(self.steps, prompt_tokens)]


# By the identity of the library's own record, which lives as long as the process.
_tariffs: dict[int, Tariff | None] = {}


def tariff_of(model: str, provider: str, timestamp: str, is_fast: bool = False) -> Tariff | None:
    """As it was at that time. None if the library does not know the model."""
    if not (info := _known(model, provider)):
        return None
    moment = datetime.fromisoformat(timestamp)
    if is_fast:
        # A variant is a new object each time, so it cannot be remembered by its identity.
        return _tariff(info, info.get_prices(moment, {"speed": "fast"}))
    prices = info.get_prices(moment)
    if id(prices) not in _tariffs:
        _tariffs[id(prices)] = _tariff(info, prices)
    return _tariffs[id(prices)]


@lru_cache(4096)
def _known(model: str, provider: str) -> "ModelInfo | None":
    if not model or len(model) + len(provider) > MAX_NAME_CHARS:
        return None
    if re.search(_LOCAL, f"{provider}/{model.rpartition('/')[0]}".lower()):
        return None
    from genai_prices.data_snapshot import get_snapshot

    for name, seller in _readings(model, provider):
        with suppress(LookupError):
            info = get_snapshot().find_provider_model(name, None, seller, None)[1]
            if _is_named(info, name.lower()) and _tariff(info, info.get_prices(datetime.now(UTC))):
                return info
    return None


def _is_named(info: "ModelInfo", name: str) -> bool:
    """The library matches many names by their start, and so takes `opus-4-10` for `opus-4-1`."""
    bare = re.sub(_EDITION, "", name)
    # Whether it would match with anything in place of the last character that matters.
    return bare == info.id.lower() or not info.is_match(f"{bare[:-1]}~")


def _readings(model: str, provider: str) -> Iterator[tuple[str, str | None]]:
    """The provider's own price comes first, and then that of the model's maker."""
    if provider:
        yield model, provider
    yield model, None
    maker, _, name = model.rpartition("/")
    if maker:
        yield name, maker.rpartition("/")[2]
        yield name, None
    if re.match(r"([a-z-]+\.)?anthropic\.", model):
        yield model, "aws"


def _tariff(info: "ModelInfo", prices: "ModelPrice") -> Tariff | None:
    from genai_prices.types import TieredPrices

    if prices.input_mtok is None and not info.id.endswith("free"):
        # It comes with a subscription, or is sold by another unit, such as the hour.
        return None
    listed = (
        prices.input_mtok,
        prices.output_mtok,
        prices.cache_read_mtok,
        prices.cache_write_mtok,
        prices.cache_write_1h_mtok,
    )
    steps = sorted({t.start for it in listed if isinstance(it, TieredPrices) for t in it.tiers})

    def rates(past: int) -> Rates:
        found: list[float | None] = []
        for price in listed:
            if isinstance(price, TieredPrices):
                price = [price.base, *(it.price for it in price.tiers if it.start <= past)][-1]
            found.append(None if price is None else float(price))
        input, output, read, write, hour_write = found
        return Rates.of(input or 0, output or 0, read, write, hour_write)

    return Tariff(steps, [rates(past) for past in (-1, *steps)])

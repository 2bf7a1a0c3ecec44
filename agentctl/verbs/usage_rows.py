"""The item of `usage`, and the totals that it is made from."""

from collections.abc import Collection, Iterable, Sequence
from math import fsum
from typing import Annotated

from msgspec import UNSET, Struct, UnsetType

from agentctl.verbs.rows import Row, doc

# Among the unpriced, for replies whose model is not recorded.
NO_MODEL = "(unrecorded)"


class Tally(Struct, kw_only=True, gc=False, omit_defaults=True):
    """What one session used of one model in a quarter of an hour.

    Every time zone's day starts on a quarter, so tallies add up to anybody's days.
    """

    runtime: str
    # A subagent's has its parent's.
    session_id: str
    project: str | None
    # Set only in the journal, which may outlast the record of a job's runs.
    job: str | None = None
    model: str
    provider: str = ""
    # The quarter's start.
    timestamp: str
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    hour_write_tokens: int = 0
    # The runtime's own or the library's, and None if neither has one. The ledger's comes later.
    cost_usd: float | None = None
    is_own_cost: bool = False


class UsageRow(Row, kw_only=True):
    """One group. It has the keys that `--by` names, and `label:KEY` for each label.

    Its `agent` is `all` where it adds up several.
    """

    runtime: Annotated[str | UnsetType, doc("With `--by runtime` or `session`.")] = UNSET
    model: Annotated[str | UnsetType | None, doc("With `--by model`; null if unrecorded.")] = UNSET
    project: Annotated[str | UnsetType | None, doc("With `--by project`: its folder.")] = UNSET
    day: Annotated[str | UnsetType, doc("With `--by day`: a date in the caller's zone.")] = UNSET
    session_id: Annotated[str | UnsetType | None, doc("With `--by session`.")] = UNSET
    job: Annotated[str | UnsetType | None, doc("With `--by job`; null outside one.")] = UNSET
    sessions: Annotated[int, doc("How many used tokens. A subagent counts as its parent.")] = 0
    input_tokens: Annotated[int, doc("Input that was neither read from a cache nor cached.")] = 0
    output_tokens: Annotated[int, doc("Output, with reasoning.")] = 0
    cache_read_tokens: Annotated[int, doc("Input that was read from a cache.")] = 0
    cache_write_tokens: Annotated[int, doc("Input that was written to a cache.")] = 0
    cost_usd: Annotated[float | None, doc("Dollars; null if any of its models is unpriced.")] = None
    priced_usd: Annotated[float, doc("Dollars for the models that have a price.")] = 0.0
    unpriced_models: Annotated[tuple[str, ...], doc("Its models that have no price.")] = ()


def with_cost(
    row: UsageRow,
    parts: Sequence[UsageRow],
    dollars: Iterable[float],
    unpriced: Collection[str],
) -> UsageRow:
    """`row`, given the tokens of its parts and what is known of their cost."""
    row.input_tokens = sum([it.input_tokens for it in parts])
    row.output_tokens = sum([it.output_tokens for it in parts])
    row.cache_read_tokens = sum([it.cache_read_tokens for it in parts])
    row.cache_write_tokens = sum([it.cache_write_tokens for it in parts])
    row.priced_usd, row.unpriced_models = round(fsum(dollars), 9), tuple(sorted(unpriced))
    row.cost_usd = None if unpriced else row.priced_usd
    return row

"""Numbers and ages, as a person takes them in at a glance."""

import time

from agentctl.core.times import recorded_time, to_epoch

BYTES_PER_TOKEN = 3


def estimated_tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN + 1 if text else 0


def short_count(number: float) -> str:
    for unit in ("", "k", "M"):
        if number < 999.5:
            return f"{number:.{int(number < 9.95)}f}".removesuffix(".0") + unit
        number /= 1000
    return f"{number:.1f}G"


def dollars(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def age(timestamp: str | None) -> str:
    """Such as `5m`, `3h` or `12d`."""
    if not (moment := recorded_time(timestamp)):
        return "never"
    minutes = max(0, int(time.time() - to_epoch(moment)) // 60)
    if minutes < 60:
        return f"{minutes}m"
    return f"{minutes // 60}h" if minutes < 48 * 60 else f"{minutes // (24 * 60)}d"


def ago(timestamp: str | None) -> str:
    return {"never": "never", "0m": "just now"}.get(old := age(timestamp), f"{old} ago")


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"

"""The real ccusage, from `.ci/install-runtimes`, as a second opinion on Claude Code's usage."""

import json
import subprocess

from tests.support.runtimes import BIN

CCUSAGE = BIN / "ccusage"
DAILY = [CCUSAGE, "daily", "--offline", "--json"]
# Ours for each of its fields.
FIELDS = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadTokens": "cache_read_tokens",
    "cacheCreationTokens": "cache_write_tokens",
    "cost": "cost_usd",
}


def theirs(env):
    """By day, model and our field. Call it in a network namespace."""
    days = json.loads(subprocess.check_output(DAILY, env=env, cwd=env["HOME"]))["daily"]
    return {
        (day["period"], model["modelName"], field): model[name]
        for day in days
        for model in day["modelBreakdowns"]
        for name, field in FIELDS.items()
    }


def ours(items):
    """The same, from the items of `usage --by day --by model`."""
    return {(it["day"], it["model"], field): it[field] for it in items for field in FIELDS.values()}

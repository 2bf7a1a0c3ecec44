"""`project`, `runtime` and `until`, from a caller's words to what is sent."""

import os
from collections.abc import Mapping
from datetime import date
from reprlib import repr as brief

from agentctl.core.errors import BadInput, did_you_mean
from agentctl.core.home import Home
from agentctl.core.times import parse_until

# Linux's PATH_MAX.
MAX_PROJECT_CHARS = 4096


def settled(given: Mapping[str, object]) -> dict[str, str]:
    """Those that are given, each as it means the same in any folder and on any host."""
    found = {}
    if isinstance(project := given.get("project"), str | os.PathLike):
        found["project"] = _project(os.fsdecode(project))
    if isinstance(runtime := given.get("runtime"), str):
        found["runtime"] = _runtime(runtime)
    if isinstance(until := given.get("until"), str | date):
        found["until"] = parse_until(str(until))
        if isinstance(since := given.get("since"), str) and since > found["until"]:
            raise BadInput(
                f"--until ({found['until']}) is before --since ({since})",
                hint="give the earlier time to --since",
                code="bad_date",
            )
    return found


def _project(path: str) -> str:
    """`~` is left for each agent to take as its own home. Nothing is looked up: it may be gone."""
    if not path.strip() or "\0" in path or len(path) > MAX_PROJECT_CHARS:
        raise BadInput(
            f"cannot use {brief(path)} for --project",
            hint=f"give a folder's path, such as `.`, of up to {MAX_PROJECT_CHARS} characters",
        )
    if path == "~" or path.startswith("~/"):
        return "~/" + path[1:].strip("/")
    path = os.path.expanduser(path)
    whole = path if os.path.isabs(path) else os.path.join(Home.of_caller().workspace, path)
    return "/" + os.path.normpath(whole).lstrip("/")


def _runtime(name: str) -> str:
    from agentctl.runtimes import RUNTIMES

    if (runtime := name.strip().lower()) not in RUNTIMES:
        raise BadInput(
            f"there is no runtime {brief(name)}{did_you_mean(runtime[:80], RUNTIMES)}",
            hint=f"use one of {', '.join(RUNTIMES)}",
            code="unknown_runtime",
        )
    return runtime

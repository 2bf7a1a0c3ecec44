"""The tool `think`: starting a run in the background, and reading its insights."""

import time
from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Struct

from agentctl.core.errors import BadInput, Denied
from agentctl.learn.learner import Learner, own_home
from agentctl.mcp import replies
from agentctl.mcp.caller import caller_of
from agentctl.mcp.tool import Reply, Tool, checked, schema_of
from agentctl.think import signs
from agentctl.think.run import showable, unmark
from agentctl.think.start import start
from agentctl.verbs.rows import doc
from agentctl.verbs.run_rows import ThinkTreeRow

SECONDS_WAITED = 20

_NEXT = {
    "running": "Go on with your work, and ask again later with `run`.",
    "declined": "The gate found it too simple to spend model calls on. Answer it yourself.",
    "interrupted": "It was killed. The same question takes it up again.",
    "failed": "The same question takes it up again.",
    "done": "A model wrote these with no tools, so they are untested.",
}


class ThinkCall(Struct, forbid_unknown_fields=True):
    question: Annotated[
        str, doc("To start a run: the question, and all facts that bear on it.")
    ] = ""
    run: Annotated[
        str, doc(f"To read a run: its id. It waits up to {SECONDS_WAITED} seconds for the end.")
    ] = ""
    force: Annotated[bool, doc("Start even if the question looks simple.")] = False


def think_tool() -> Tool:
    description = (
        "Have a hard question reasoned through in the background while you work, and read the "
        "insights later. A run costs up to about 20 model calls, and sees only the question."
    )
    return Tool("think", description, schema_of(ThinkCall), _think)


def _think(arguments: Mapping[str, Any], runtime: str | None) -> Reply:
    call = checked(arguments, "think", ThinkCall)
    if bool(call.question) == bool(call.run):
        raise BadInput("give `question` or `run`, but not both", hint="call it once for each")
    if call.run:
        learner = Learner(own_home())
        return _told(learner, _once_ended(learner, call.run))
    learner, runtime, sessions, _ = caller_of("think", call.question, runtime)
    session = next(iter(sessions), None)
    run = start(
        learner, call.question, force=call.force, trigger="mcp", runtime=runtime, session_id=session
    )
    return _told(learner, run)


def _once_ended(learner: Learner, run_id: str) -> ThinkTreeRow:
    deadline = time.monotonic() + SECONDS_WAITED
    while True:
        run: ThinkTreeRow = learner.ask("think.show", run=run_id).items[0]
        if run.status != "running" or time.monotonic() > deadline:
            return run
        time.sleep(0.2)


def _told(learner: Learner, run: ThinkTreeRow) -> Reply:
    """Never the thoughts, and only insights that passed the guard."""
    if run.session_id in learner.barred_sessions():
        raise Denied("a person has withdrawn this run's session", hint="do without it")
    told: dict[str, Any] = {"run": run.id, "status": run.status, "steps": run.steps}
    if run.status == "done":
        passed = showable(run.insights)
        told["insights"] = [{"text": it.text, "confidence": it.confidence} for it in passed]
        told["held_by_the_guard"] = len(run.insights) - len(passed)
        # So that no hook injects them again.
        unmark(learner.home.path, signs.UNREAD, run.id)
    if run.error:
        told["error"] = run.error
    reply = replies.of_data(told)
    return Reply(f"{_NEXT[run.status]}\n{reply.text}", is_error=run.status == "failed")

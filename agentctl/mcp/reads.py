"""The verbs as tools. Their arguments are the queries' fields, and they take the usual route."""

from collections.abc import Mapping
from functools import partial
from reprlib import repr as brief
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from agentctl.core.errors import BadInput, did_you_mean
from agentctl.core.problems import Problem
from agentctl.fleet.routing import ask
from agentctl.learn.learner import Learner, own_home
from agentctl.mcp import replies
from agentctl.mcp.tool import Reply, Schema, Tool, checked, schema_of
from agentctl.verbs.answer import Answer
from agentctl.verbs.queries import Query, Recall, WorkspaceChanges, WorkspaceSearch
from agentctl.verbs.table import VERBS, make_query

if TYPE_CHECKING:
    from agentctl.fleet.own_recall import Patience

DEFAULT_ITEMS = 10
MOST_ITEMS = 100
MOST_CONTEXT = 5
# Clients give up after a minute, and a partial answer is better than none.
SECONDS = 40

# By tool: its verb, and what it is for.
_TOOLS = {
    "session_search": (
        "recall",
        "Find what was said or done in earlier sessions, from plain words, the best first. "
        "Use it before you ask the user to repeat something.",
    ),
    "sessions_grep": (
        "sessions.grep",
        "Find an exact text or pattern in session transcripts, the newest first.",
    ),
    "sessions_show": (
        "sessions.show",
        "Read a session, or `last`. Give `event` and `context` to read around a hit.",
    ),
    "sessions_perms": ("sessions.perms", "List the tool calls that were refused, and why."),
    "mem": ("mem", "List memories and instruction files, with their text."),
    "skills": ("skills", "List skills. A learned one has a `state`."),
    "candidates": ("candidates", "List ideas for skills and memories, and what became of each."),
    "lessons": ("lessons", "List what was learned, and whether its trouble came back."),
    "ws_changes": ("ws.changes", "List the workspace's changed files; by default, of 24 hours."),
    "ws_search": ("ws.search", "Find text in the workspace's files, ignoring letter case."),
}
MEANINGS = {
    "agent": "`self`, the default. An admin agent or a lead may also name another, or `all`.",
    "labels": "With `all`: only agents that have these labels.",
    "limit": f"The most items to give; {DEFAULT_ITEMS} by default.",
    "since": "Only from this time on: 90m, 24h, 30d, 1 month, last monday, a date or a timestamp.",
    "until": "Only up to this time, written as for `since`. A day counts in full.",
    "project": "Only sessions of this folder, such as `.`, with its subfolders and worktrees.",
    "runtime": "Only this runtime, such as claude or codex.",
    "query": "Plain text; nothing in it is syntax.",
    "pattern": "A regular expression.",
    "role": "Only events of these roles. `user` is what a person typed.",
    "tool": "Only this tool's calls and results. shell, read, edit and web suit every runtime.",
    "session": "A session's id, or the start of it.",
    "brief": "Only what was said, with one line for each tool call.",
    "event": "An event's id.",
    "lane": "Only sessions that started this way.",
    "ignore_case": "Ignore letter case.",
    "fixed_strings": "Take the pattern as plain text.",
    "context": "How many events to add on each side.",
    "count": "Give only the number of hits.",
    "full": "Give each message's whole text, not a snippet.",
    "all": "Give each decision, the allowed ones too, not a summary.",
    "approved": "Rank what a person keeps approving, not what was refused.",
    "type": "Only this type, such as user, feedback, project or instructions.",
    "grep": "Only those that match this regular expression.",
    "state": "Only learned ones in this state.",
    "usage": "Add how often and when each was used.",
    "kind": "Only those of this kind.",
    "outcome": "Only lessons with this outcome.",
    "status": "Only ideas with this status.",
    "regex": "Take the query as a regular expression.",
    "case_sensitive": "Mind letter case.",
    "glob": "Only files that match one of these, such as *.py.",
}
# What goes into a model's context is always redacted.
_NOT_THE_MODELS_TO_CHOOSE = ("redact", "timeout")


class _Whom(Struct):
    agent: str = "self"
    labels: dict[str, str] | None = None


def read_tools() -> list[Tool]:
    tools = []
    for name, (verb, description) in _TOOLS.items():
        schema = _schema(verb)
        tools.append(Tool(name, description, schema, partial(_read, name, verb, schema), True))
    return tools


def _schema(verb: str) -> Schema:
    schema = schema_of(VERBS[verb].query)
    fields = schema["properties"] | schema_of(_Whom)["properties"]
    fields["limit"] = {"type": "integer", "minimum": 1, "maximum": MOST_ITEMS}
    if "context" in fields:
        fields["context"]["maximum"] = MOST_CONTEXT
    described = {
        name: {**field, "description": MEANINGS[name]}
        for name, field in fields.items()
        if name not in _NOT_THE_MODELS_TO_CHOOSE
    }
    return {**schema, "properties": described}


def _read(
    tool: str, verb: str, schema: Schema, arguments: Mapping[str, Any], runtime: str | None
) -> Reply:
    known = schema["properties"]
    if unknown := next((name for name in arguments if name not in known), None):
        raise BadInput(
            f"{tool} has no option {brief(unknown)}{did_you_mean(unknown[:80], known)}",
            hint=f"its options are {', '.join(known)}",
        )
    # Some models fill in every option, with an empty value for those that they do not want.
    options = {name: value for name, value in arguments.items() if value not in (None, "")}
    whom = checked({name: options.pop(name, None) for name in ("agent", "labels")}, tool, _Whom)
    for name, most in (("limit", MOST_ITEMS), ("context", MOST_CONTEXT)):
        if type(value := options.get(name)) is int and (
            value > most or (name, value) == ("limit", 0)
        ):
            options[name] = most
    # One event and its neighbours may be more than the usual number.
    limit = 2 * MOST_CONTEXT + 1 if "event" in options else DEFAULT_ITEMS
    query = make_query(verb, {"limit": limit, **options, "timeout": SECONDS})
    return replies.of_answer(ask_for_a_model(whom.agent, query, whom.labels or {}))


def ask_for_a_model(
    agent: str | None, query: Query, labels: Mapping[str, str], patience: "Patience | None" = None
) -> Answer[Any]:
    """The answer goes to a model, so the caller's own `exclude_projects` holds for it."""
    if isinstance(query, Recall | WorkspaceChanges | WorkspaceSearch):
        return ask(agent, query, labels, patience)
    learner = Learner(own_home())
    own = learner.home.agent
    if agent not in ("self", "all", None, own) or not (screen := learner.screen):
        return ask(agent, query, labels)
    hidden = learner.excluded_sessions()
    answer = ask(agent, query, labels, hidden=hidden)
    answer.items = [
        kept
        for row in answer.items
        for kept in (screen.passed([row], hidden) if getattr(row, "agent", own) == own else [row])
    ]
    what = "the projects in exclude_projects" if screen.folders else "other people's sessions"
    answer.warnings.append(Problem(own, "excluded", f"{what} are left out"))
    return answer

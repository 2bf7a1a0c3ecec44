"""What the owner of an agent that serves many people is given: their own lessons and history.

The runtime vouches for the speaker. The model chooses only the words of a search.
"""

import json
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from agentctl.core.errors import AgentctlError, BadInput, Denied
from agentctl.core.files import MIB
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.core.projects import project_named, project_of, split_opening
from agentctl.learn.learner import Learner, own_home
from agentctl.mcp.tool import Reply
from agentctl.runtimes import shared_runtime_of
from agentctl.runtimes.folders import Walk
from agentctl.runtimes.knowledge import Skill
from agentctl.runtimes.table import Runtime
from agentctl.verbs.answer import Answer

MAX_REQUEST_BYTES = MIB
MOST_HITS = 10
_SECONDS = 30
_CUT = "There is more. Narrow the query."
_MEMORY = "## Learned in earlier sessions"
_SKILLS = "## More skills\nWhen one fits the task, load it by its name, as you do any other skill."


class _Input(Struct):
    query: str = ""


class _Request(Struct):
    speaker: str
    what: Literal["load", "recall", "lessons"]
    input: _Input


def reply_to(text: bytes) -> Reply:
    try:
        return _reply_to(_request_in(text))
    except Exception as error:
        from agentctl.mcp.replies import of_error

        return of_error(AgentctlError.unexpected(error))


def _request_in(text: bytes) -> _Request:
    try:
        return msgspec.json.decode(text, type=_Request)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        hint = "give `query` as a few words"
        raise BadInput(f"cannot use the request: {error}", hint=hint) from None


def _reply_to(request: _Request) -> Reply:
    learner = Learner(own_home(), seconds=_SECONDS, dry_run=True)
    runtime = shared_runtime_of(learner.home)
    if not runtime or request.speaker != learner.settings.owner:
        raise Denied(
            "the ledger does not name this person as the agent's owner",
            hint="after a change of `owner`, run `agentctl apply`",
        )
    if request.what == "load":
        return Reply(json.dumps(_to_load(runtime, learner.home, learner.problems)))
    from agentctl.mcp.replies import of_answer

    if request.what == "lessons":
        return of_answer(_lessons(runtime, learner), _CUT)
    return of_answer(_recall(runtime, learner.home, request.input.query), _CUT)


def _recall(runtime: Runtime, home: Home, words: str) -> Answer[Any]:
    """The index may hold another runtime's sessions, and those of an earlier owner."""
    from agentctl.fleet.own_recall import answer_own
    from agentctl.verbs.queries import Recall

    query = Recall(query=words, runtime=runtime.name, limit=10 * MOST_HITS, timeout=_SECONDS)
    found = answer_own(home, query)
    owners = {it.session_id for it in runtime.sessions.transcripts(home, Problems(home.agent))}
    hits = [it for it in found.items if it.session_id in owners]
    found.items, found.truncated = hits[:MOST_HITS], len(hits) > MOST_HITS
    return _for_the_owner(found)


def _lessons(runtime: Runtime, learner: Learner) -> Answer[Any]:
    found = learner.ask("lessons", runtime=runtime.name, limit=0)
    own = runtime.authoring.skills_folder(learner.home).parent
    found.items = [it for it in found.items if Path(it.path).is_relative_to(own)]
    return _for_the_owner(found)


def _for_the_owner(found: Answer[Any]) -> Answer[Any]:
    """A warning is for the operator, and may name other people's sessions."""
    found.warnings = []
    return found


def _to_load(runtime: Runtime, home: Home, problems: Problems) -> dict[str, Any]:
    """Less what is for another project. The agent has just one, which need not be named."""
    here, folder = str(project_of(runtime.root(home))), runtime.authoring.skills_folder(home)
    skills = [
        _loadable(it, problems)
        for it in runtime.knowledge.skills(home, problems)
        if it.document.path.parent.parent == folder
        if project_named(split_opening(it.document.fields["description"])[0]) in (None, here)
    ]
    notes = (it for it in runtime.authoring.notes(home, problems) if it.project in (None, here))
    sections = {
        _MEMORY: [f"### {it.memory.description}\n{it.memory.body}" for it in notes],
        _SKILLS: [f"- {it['name']}: {it['description']}" for it in skills],
    }
    texts = ("\n".join([heading, *lines]) for heading, lines in sections.items() if lines)
    return {"skills": skills, "instructions": "\n\n".join(texts)}


def _loadable(skill: Skill, problems: Problems) -> dict[str, Any]:
    from agentctl.learn.lessons.form import without_opening

    path = skill.document.path
    others = (it for it in Walk(problems).files(path.parent) if it != path)
    return {
        "name": skill.name,
        "description": split_opening(skill.document.fields["description"])[1],
        "content": without_opening(skill.document.body.lstrip())[1],
        "files": {str(it.relative_to(path.parent)): str(it) for it in others},
    }

"""The conversation in which a model judges one candidate, and drafts its skill or memory."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator

from agentctl.core.errors import AgentctlError
from agentctl.core.redaction import redact
from agentctl.learn.compose import evidence, turns
from agentctl.learn.compose.evidence import Case
from agentctl.learn.compose.existing import Existing
from agentctl.learn.learner import Learner
from agentctl.model.call import MAX_PROMPT_CHARS, BadReply, ask_model
from agentctl.model.prompts import instructions, quoted
from agentctl.store.journal.withdrawals import withdrawn_sessions
from agentctl.verbs.rows import EventRow

MOST_QUERIES = 3
QUERY_ITEMS = 12
MOST_FILES = 3
_ITEM_CHARS = 600
_FILE_CHARS = 800
_BODY_CHARS = 12_000
_SECONDS_FOR_A_QUERY = 20
_VERBS = ("sessions.grep", "sessions.show", "sessions.perms", "mem", "skills", "ws.search")
_BACKGROUND = {
    "diary": (
        "The diary of earlier nights, which is no evidence. A FAILURE that keeps coming back is "
        "worth a lesson. A SKILL that was rolled back was found wanting:"
    ),
    "earlier": "Background, which is no evidence:",
}
_CAME_BACK = (
    "The lesson {name!r} was loaded, and yet this came up again. Do not reply `covered`. `update` "
    "it, so that it is plainer, covers this case, or follows the person's latest words. If no "
    "wording would help, reply `needs_review`."
)
_SAME_SUBJECT = (
    "The lesson {name!r} may be on this subject. If the person has changed it, the action is "
    '"update", with that name.'
)


def _tidy(value: object) -> object:
    return redact(value.replace("\r\n", "\n").strip()) if isinstance(value, str) else value or ""


Text = Annotated[str, BeforeValidator(_tidy)]
Word = BeforeValidator(lambda value: str(value or "").strip().lower())


class Draft(BaseModel):
    name: Text = ""
    description: Text = ""
    body: Text = ""
    type: Annotated[str, Word] = ""


class Reply(Draft):
    action: Annotated[
        Literal["create", "update", "covered", "needs_review", "reject", "query"], Word
    ]
    reason: Text = ""
    kind: Annotated[str, Word] = ""
    scope: Annotated[str, Word] = ""
    category: Annotated[str, Word] = ""
    verb: Text = ""
    options: dict[str, Any] | None = None


class Attempt(NamedTuple):
    reply: Reply | None
    faults: list[str]


def draft(
    learner: Learner, existing: Existing, case: Case, faults_in: Callable[[Reply, bool], list[str]]
) -> Attempt:
    """A faulty reply is sent back once, with its faults. `faults_in` is told if it has been."""
    parts = _opening(learner, existing, case)
    queries, failed = 0, None
    while True:
        try:
            prompt = _prompt(parts, queries)
            reply = ask_model(learner, case.candidate.runtime, "compose", prompt, Reply)
        except BadReply as error:
            attempt = Attempt(failed and failed.reply, [f"the reply cannot be used: {error.cause}"])
        else:
            if reply.action == "query" and queries < MOST_QUERIES:
                queries += 1
                parts.append(quoted("query_result", _answer(learner, existing, case, reply)))
                continue
            is_query = reply.action == "query"
            attempt = Attempt(
                reply,
                ["it asked for too many queries"] if is_query else faults_in(reply, bool(failed)),
            )
        if failed or not attempt.faults:
            return attempt
        failed = attempt
        said = attempt.reply and attempt.reply.model_dump(include=set(Draft.model_fields))
        said = said and {name: text[:_BODY_CHARS] for name, text in said.items()}
        parts.append(quoted("your_last_reply", {"reply": said, "faults": attempt.faults}))


def first_prompt(learner: Learner, existing: Existing, case: Case) -> str:
    return _prompt(_opening(learner, existing, case), 0)


def _prompt(parts: list[str], queries: int) -> str:
    left = f"You have {MOST_QUERIES - queries} queries left. " * bool(queries)
    is_retry = parts[-1].startswith("<your_last_reply>")
    again = "Your last reply was refused: fix its faults, or choose another action. " * is_retry
    return _cut_to_size([*parts, f"{left}{again}Reply with the JSON object alone."])


def _cut_to_size(parts: list[str]) -> str:
    """Files give way first, then the weaker evidence, then what the model asked for earliest."""

    def tagged(tag: str) -> list[str]:
        return [part for part in parts if part.startswith(f"<{tag}>")]

    spare = [*tagged("file"), *tagged("evidence")[:-1], *tagged("query_result")]
    while len(prompt := "\n\n".join(parts)) > MAX_PROMPT_CHARS and spare:
        parts.remove(spare.pop(0))
    return prompt


def _opening(learner: Learner, existing: Existing, case: Case) -> list[str]:
    """What never changes is first, where a server can cache it. The best evidence is last."""
    row = case.candidate
    is_skill = row.kind == "skill"
    parts = [instructions("learn", "compose").strip()]
    if is_skill:
        parts.append(instructions("learn", "compose-skill").strip())
    parts.append(quoted("existing", existing.for_prompt()))
    for kind, heading in _BACKGROUND.items():
        if texts := [it.text for it in case.earlier if it.kind == kind]:
            parts += [heading, quoted(kind, texts)]
    if is_skill:
        parts += _files(learner, case)
    about: dict[str, object] = {"kind": row.kind, "title": row.title[:200]}
    if row.idea != row.title:
        about["idea"] = row.idea[:2000]
    anchor = case.scenes[0].anchor[:300]
    if not case.is_a_statement and anchor not in (row.title, row.idea):
        about["quote"] = anchor
    about["project"] = redact(case.cwd or "")[-300:]
    if len(case.sessions) > 1:
        about["seen_in_sessions"] = len(case.sessions)
    parts.append(quoted("candidate", about))
    for scene in reversed(case.scenes[: evidence.MOST_SCENES]):
        hit = scene.hit
        later = turns.MOST_LATER_TURNS + 1 if scene is case.scenes[0] else 1
        lines = turns.told(scene.events, hit.event_id, scene.anchor[:1000], later)
        if scene.is_cut_short and "cut" not in lines[-1]:
            lines.append({"cut": "later turns"})
        place = [{"session": hit.session_id, "event": hit.event_id}] * is_skill
        parts.append(quoted("evidence", place + lines))
    # A small model heeds what it read last.
    if case.is_a_statement:
        said = turns.shown(case.scenes[0].hit, anchor, turn=1)["person"]
        parts += [instructions("learn", "compose-said").strip(), quoted("said", said)]
    if existing.recurred:
        parts.append(_CAME_BACK.format(name=existing.recurred.name))
    elif alike := existing.most_alike():
        parts.append(_SAME_SUBJECT.format(name=alike.name))
    return parts


def _files(learner: Learner, case: Case) -> Iterator[str]:
    if project := evidence.project_of(learner, case):
        for name in case.candidate.files[:MOST_FILES]:
            relative = name.removeprefix(f"{project}/")
            if start := evidence.file_start(learner, project, relative)[:_FILE_CHARS]:
                yield quoted("file", {"path": relative[:300], "start": start})


def _answer(learner: Learner, existing: Existing, case: Case, reply: Reply) -> dict[str, object]:
    """The model chooses the verb and its options, but not the place, the size or the redaction."""
    verb, project = reply.verb.replace(" ", "."), evidence.project_of(learner, case)
    asked: dict[str, object] = {"verb": verb[:40]}
    if verb not in _VERBS or (verb == "ws.search" and not project):
        return {**asked, "error": "that verb is not available here"}
    fixed = {"redact": True, "limit": QUERY_ITEMS, "timeout": _SECONDS_FOR_A_QUERY}
    options: dict[str, Any] = {**(reply.options or {}), **fixed, "workspace": project}
    is_knowledge = verb in ("mem", "skills")
    try:
        answer = learner.ask(verb, **options | ({"limit": 0} if is_knowledge else {}))
    except AgentctlError as error:
        return {**asked, "error": f"{error.message}; {error.hint}"[:_ITEM_CHARS]}
    if is_knowledge:
        # The verbs know no scope, so they only choose among what is in it.
        paths = {row.path for row in answer.items}
        found = [it for it in existing.entries if str(it.path) in paths]
        items = [_item(it) for it in found[:QUERY_ITEMS]]
        return {
            **asked,
            "items": items,
            "is_partial": len(found) > len(items) or bool(answer.errors),
        }
    withdrawn = withdrawn_sessions(learner.home.path, learner.problems)
    items = [_item(row) for row in answer.items if getattr(row, "session_id", "") not in withdrawn]
    return {**asked, "items": items, "is_partial": answer.truncated or bool(answer.errors)}


def _item(row: object) -> dict[str, str]:
    if isinstance(row, EventRow):
        return {"session": row.session_id, "event": row.event_id, **turns.shown(row)}
    names = ("name", "path", "tool", "subject", "cause", "count", "description", "body", "text")
    fields = {name: str(value) for name in names if (value := getattr(row, name, None))}
    return {
        name: text[: _ITEM_CHARS if name in ("body", "text") else 120]
        for name, text in fields.items()
    }

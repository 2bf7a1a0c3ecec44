"""The tools `memory` and `skill_manage`: from what the agent asks for to a proposal."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from agentctl.core.errors import BadInput
from agentctl.core.projects import Scope
from agentctl.core.redaction import redact
from agentctl.core.times import now
from agentctl.learn.lessons.form import MAX_BODY_CHARS, MAX_DESCRIPTION_CHARS
from agentctl.learn.lessons.learned import Kind, Lesson
from agentctl.mcp.caller import Caller, caller_of
from agentctl.mcp.tool import Reply, Tool, checked, schema_of
from agentctl.mcp.writes import changeable, propose, take_out
from agentctl.store.journal.verdicts import Proposal
from agentctl.verbs.rows import doc

# Far above what is valid, so that no time is spent on redacting what cannot be kept.
_MOST_CHARS = 100_000

Name = Annotated[str, doc("Lower-case words joined by hyphens.")]
_SCOPES = "`project`: only in this project. `everywhere`: in all, as a personal preference is."


class MemoryCall(Struct, forbid_unknown_fields=True):
    action: Annotated[Literal["add", "replace", "remove"], doc("What to do.")]
    name: Name
    description: Annotated[
        str, doc(f"The fact in one line, of up to {MAX_DESCRIPTION_CHARS['memory']} characters.")
    ] = ""
    body: Annotated[
        str,
        doc(f"The fact, why, and when it applies: up to {MAX_BODY_CHARS['memory']} characters."),
    ] = ""
    type: Annotated[
        Literal["user", "feedback", "project", "reference"] | None,
        doc("`user`: about the person. `feedback`: a correction. By default, `project`."),
    ] = None
    scope: Annotated[Scope | None, doc(f"{_SCOPES} A new one is `project` by default.")] = None


class SkillCall(Struct, forbid_unknown_fields=True):
    action: Annotated[Literal["create", "patch", "archive"], doc("What to do.")]
    name: Name
    description: Annotated[str, doc("One line: what it does, and 'Use when ...'.")] = ""
    body: Annotated[
        str,
        doc(
            "For create: Markdown, with the sections '## When to Use', '## Workflow' (3 or more "
            "numbered steps), '## Rules' and '## Examples'. No front matter."
        ),
    ] = ""
    old_text: Annotated[str, doc("For patch: text that stands exactly once in the body.")] = ""
    new_text: Annotated[str, doc("For patch: what takes its place.")] = ""
    scope: Annotated[Scope | None, doc(f"{_SCOPES} A new one is `everywhere` by default.")] = None


def lesson_tools() -> list[Tool]:
    memory = (
        "Keep a lasting fact for your later sessions, or replace or remove one that you kept. "
        "Use it for a person's corrections and preferences, not for the state of a task. "
        "With replace, what you leave out stays. `mem` lists them."
    )
    skill = (
        "Keep a procedure that worked as a skill for your later sessions, or patch or archive a "
        "learned one. A skill that a person wrote or edited cannot be changed."
    )
    return [
        Tool("memory", memory, schema_of(MemoryCall), _memory),
        Tool("skill_manage", skill, schema_of(SkillCall), _skill),
    ]


def _memory(arguments: Mapping[str, Any], runtime: str | None) -> Reply:
    call = checked(arguments, "memory", MemoryCall)
    caller, name = caller_of("memory", call.name, runtime), _tidy(call.name)
    if call.action == "add":
        return propose(caller, replace(_new(caller, "memory", call), type=call.type or "project"))
    old = changeable(caller, "memory", name)
    if call.action == "remove":
        return take_out(caller, old)
    return propose(caller, replace(_edit(caller, old, call), type=call.type or old.type), old)


def _skill(arguments: Mapping[str, Any], runtime: str | None) -> Reply:
    call = checked(arguments, "skill_manage", SkillCall)
    caller, name = caller_of("skill_manage", call.name, runtime), _tidy(call.name)
    if call.action == "create":
        return propose(caller, _new(caller, "skill", call))
    old = changeable(caller, "skill", name)
    if call.action == "archive":
        return take_out(caller, old)
    if call.old_text or call.new_text:
        call = replace(call, body=_patched(old, call))
    return propose(caller, _edit(caller, old, call), old)


def _patched(old: Lesson, call: SkillCall) -> str:
    if call.body:
        raise BadInput("a patch takes `old_text` or a whole `body`", hint="leave one of them out")
    wanted = call.old_text.replace("\r\n", "\n")
    if (count := old.body.count(wanted) if wanted else 0) != 1:
        raise BadInput(
            f"`old_text` stands {count} times in the body of {old.key.name!r}, not once",
            hint=f"read {old.path}, and quote enough of it to be unique",
        )
    if not (body := old.body.replace(wanted, call.new_text)).strip():
        raise BadInput("the patch would leave nothing", hint="archive the skill instead")
    return body


def _new(caller: Caller, kind: Kind, call: MemoryCall | SkillCall) -> Proposal:
    return Proposal(
        action="create",
        kind=kind,
        runtime=caller.runtime,
        name=_tidy(call.name),
        description=" ".join(_tidy(call.description).split()),
        body=_tidy(call.body),
        cwd=caller.cwd,
        scope=call.scope,
        said_at=now(),
        sessions=caller.sessions,
    )


def _edit(caller: Caller, old: Lesson, call: MemoryCall | SkillCall) -> Proposal:
    new = _new(caller, old.key.kind, call)
    return replace(
        new,
        action="update",
        name=old.key.name,
        description=new.description or old.description,
        body=new.body or old.body.strip(),
        based_on={old.key.name: old.version},
        sessions=tuple(dict.fromkeys((*old.sessions, *new.sessions))),
    )


def _tidy(text: str) -> str:
    if len(text) > _MOST_CHARS:
        raise BadInput(
            f"a text is longer than {_MOST_CHARS:,} characters",
            hint="keep what a later session needs",
            code="too_large",
        )
    text = text.encode(errors="replace").decode().replace("\r\n", "\n").lstrip("\ufeff")
    return redact(text.strip())

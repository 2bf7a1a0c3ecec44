"""Claude Code's transcript records, and the events in them."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.events import Decision, Event, Lane, strings_in
from agentctl.runtimes.claude import speakers
from agentctl.runtimes.claude.permissions import decision_of
from agentctl.runtimes.speakers import disown, is_template, with_answers
from agentctl.runtimes.transcripts import Stamp, blank_unknown_blocks, content_id, time_of

SPILL_NOTE = "<persisted-output>"
_BLOCKS = ("text", "thinking", "tool_use", "server_tool_use", "tool_result")

_REFUSED_BY_A_PERSON = Decision(False, "user")


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None


class Message(Struct, gc=False):
    content: str | list[Block | str] | None = None


class Attachment(Struct, rename="camel", gc=False):
    type: str = ""
    prompt: str | list[Block | str] | None = None
    origin: Any = None
    command_mode: Any = None


class Envelope(Struct, rename="camel", gc=False):
    """What any record may have. Fields that are not declared are skipped without being built."""

    type: Any = None
    timestamp: Any = None
    session_id: str | None = None
    cwd: str | None = None
    entrypoint: str | None = None
    is_sidechain: bool | None = None


class Record(Envelope, rename="camel", gc=False):
    uuid: str | None = None
    message: Message | None = None
    attachment: Attachment | None = None
    summary: Any = None
    origin: Any = None
    prompt_source: Any = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    permission_decision: Any = None
    tool_denial_kind: Any = None
    tool_denial_by_person: Any = None
    plan_content: Any = None
    tool_use_result: speakers.Outcome | list[msgspec.Raw] | str | float | bool | None = None


_decode_record = msgspec.json.Decoder(Record).decode
_decode_envelope = msgspec.json.Decoder(Envelope).decode


def stamp(line: bytes) -> Stamp:
    record = _decode_envelope(line)
    return Stamp(time_of(record.timestamp), record.session_id or "", record.cwd, _lane(record))


def events(line: bytes) -> Sequence[Event]:
    try:
        record = _decode_record(line)
    except msgspec.ValidationError:
        if _decode_envelope(line).type not in ("user", "assistant"):
            return ()
        record = _decode_record(blank_unknown_blocks(line, _BLOCKS))
    # Only the top-level type counts: other records repeat messages, role and all.
    if record.type in ("user", "assistant") and record.message:
        content = record.message.content
    elif record.type == "attachment" and record.attachment:
        content = record.attachment.prompt if record.attachment.type == "queued_command" else None
    else:
        content = record.summary if record.type == "summary" else None
    if not content or not isinstance(content, (str, list)):
        return ()
    record_id = record.uuid or content_id(line)
    timestamp, lane = time_of(record.timestamp), _lane(record)
    found = []
    for index, block in enumerate([content] if isinstance(content, str) else content):
        if isinstance(block, Block):
            pieces = _events_in(record, block)
        else:
            pieces = _said(record, block) if block and isinstance(block, str) else ()
        for piece, event in enumerate(pieces):
            # A block's first piece has the block's own id, which indexes and journals hold.
            event.id = f"{record_id}:{index}.{piece}" if piece else f"{record_id}:{index}"
            event.timestamp, event.lane, event.cwd = timestamp, lane, record.cwd
            event.session_id = record.session_id or ""
            found.append(event)
    return found


def _events_in(record: Record, block: Block) -> Sequence[Event]:
    if block.type == "text" and block.text:
        return _said(record, block.text)
    if block.type == "thinking" and block.thinking:
        return [Event(id="", role="assistant", kind="thinking", parts=[("", block.thinking)])]
    if block.type in ("tool_use", "server_tool_use"):
        call = Event(
            id="",
            role="assistant",
            kind="tool_call",
            parts=list(strings_in(block.input)),
            tool=block.name,
            call_id=block.id,
            input=block.input,
        )
        return [call]
    return _result(record, block) if block.type == "tool_result" else ()


def _result(record: Record, block: Block) -> list[Event]:
    parts = []
    for item in block.content if isinstance(block.content, list) else [block.content]:
        if isinstance(text := item.get("text") if isinstance(item, dict) else item, str):
            parts.append(("", text))
    opening = parts[0][1] if parts else ""
    spill = opening.startswith(SPILL_NOTE) and re.search(r"saved to: (.+)", opening[:4096])
    result = Event(
        id="",
        role="tool",
        kind="tool_result",
        parts=parts,
        call_id=block.tool_use_id,
        is_error=bool(block.is_error),
        spill=spill[1].strip() if spill else None,
        decision=decision_of(
            opening if block.is_error else None,
            record.permission_decision,
            record.tool_denial_kind,
            bool(record.tool_denial_by_person),
        ),
    )
    if result.decision and result.decision == _REFUSED_BY_A_PERSON:
        return with_answers(result, speakers.reason_in(opening))
    if block.is_error or record.is_sidechain:
        return [result]
    return with_answers(result, speakers.answers_in(opening, record.tool_use_result))


def _said(record: Record, text: str) -> list[Event]:
    whole = Event(id="", role="system", kind="message", parts=[("", text)])
    if record.type == "assistant":
        whole.role, whole.is_error = "assistant", bool(record.is_api_error_message)
        return [whole]
    is_recap = record.is_compact_summary or text.startswith(speakers.SUMMARY_OPENING)
    if is_recap or record.type == "summary":
        whole.kind = "summary"
        return [whole]
    queued = record.attachment
    origin = queued.origin if queued else record.origin
    sender = origin.get("kind") if isinstance(origin, dict) else None
    if (
        record.is_meta
        # A subagent's prompts are its parent's words.
        or record.is_sidechain
        or record.prompt_source == "system"
        or sender not in (None, "human")
        or (queued and queued.command_mode == "task-notification")
    ):
        return [whole]
    pieces = [
        Event(id="", role=role, kind="message", parts=[("", piece)])
        for role, piece in speakers.pieces_of(text, bool(record.plan_content))
    ]
    is_typed = sender == "human" or record.prompt_source == "typed"
    is_headless = not is_typed and _lane(record) == "headless"
    if is_headless and _is_scripted(record, pieces):
        for piece in pieces:
            disown(piece)
    return pieces


def _is_scripted(record: Record, pieces: list[Event]) -> bool:
    """People run `claude -p`, and type in editors built on the TypeScript SDK, and no field tells
    them from a program. Python's SDK is what scripts use.
    """
    words = next((it.parts[0][1] for it in pieces if it.role == "user"), "")
    if record.entrypoint == "sdk-ts":
        return is_template(words) or speakers.is_a_form(words)
    return record.entrypoint != "sdk-cli" or is_template(words)


def _lane(record: Envelope) -> Lane | None:
    if record.is_sidechain:
        return "subagent"
    if record.entrypoint in ("cli", "claude-vscode", "claude-desktop"):
        return "interactive"
    return "headless" if record.entrypoint and record.entrypoint.startswith("sdk") else None

"""Codex's tool calls and their results, called directly or by a script in code mode."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from agentctl.core.events import Cause, Decision, Event, strings_in
from agentctl.runtimes.settings import as_object, as_text, as_texts

SCRIPT_TOOL = "exec"

# No result has an error flag. What Codex puts before the output, or in its place, has to tell.
_HEADER = re.compile(
    # Some versions repeat the command first, with any lines that it has.
    r"(?:Command: (?s:.*?)\n(?=Chunk ID: |Wall time: ))?+"
    r"(?:(?:Chunk ID|Wall time|Duration|Original token count|Total output lines"
    r"|Warning: truncated output)\b[^\n]*+\n"
    r"|(?P<exit>(?:Process exited with code|Exit code:) (?P<code>-?\d{1,10}))\n"
    r"|(?P<running>Process running)[^\n]*+\n"
    r"|Script (?P<script>\w+)[^\n]*+\n){1,8}Output:\n?"
)
_TIMINGS = frozenset(("wall_time_seconds", "duration_seconds"))
_TIMING = re.compile(
    r'(?m)(?:^Wall time:? |(?<!\\)"(?:wall_time|duration)_seconds": ?)(\d{1,9}\.?\d*)'
)
_FAILURE = re.compile(
    r"\w+ (verification )?failed\b|failed to parse function arguments|unsupported (custom tool )?"
    r"call|aborted by user|execution error|tool call error|failed in sandbox"
)
# How a refusal opens. The same words further on are output that a command printed.
_OPENING = re.compile(
    r"(Script error:\n)?((exec_command|write_stdin) failed( for `(?s:.{0,4000}?)`)?: "
    r"(CreateProcess \{ message: \")?Rejected\("
    r"|(exec command |patch )?rejected by (user|configuration)|patch rejected: "
    r"|approval request failed|approval policy is \w+[^\n]{0,200}; reject command"
    r"|(Command|Tool call) blocked by PreToolUse hook|MCP tool call requires approval"
    r"|This action was rejected due to unacceptable risk|automatic approval review denied)"
)
# The first row with words that the refusal holds decides.
_CAUSES: tuple[tuple[Cause, tuple[str, ...]], ...] = (
    ("hook", ("blocked by PreToolUse hook",)),
    ("classifier", ("unacceptable risk", "automatic approval review")),
    ("rule", ("` rejected: ", "rejected by configuration")),
    ("sandbox", ("rejected by user approval settings",)),
    ("user", ("rejected by user",)),
    ("unattended", ("approval request failed", "approval policy is", "approval required by")),
)
REFUSAL_MARKERS: tuple[str, ...] = (
    "Rejected(",
    "patch rejected",
    *(words for _, row in _CAUSES for words in row),
)


class Item(Struct, gc=False):
    """What an `item_completed` event says was done."""

    type: Any = None
    id: Any = None
    content: Any = None
    command: Any = None
    cwd: Any = None
    status: Any = None
    duration: Any = None
    aggregated_output: Any = None
    changes: Any = None
    stdout: Any = None
    stderr: Any = None
    server: Any = None
    tool: Any = None
    arguments: Any = None
    result: Any = None
    error: Any = None


def texts_of(content: object) -> list[str]:
    """From a string or a list of blocks. Images and encrypted blocks have no `text`."""
    blocks = content if isinstance(content, list) else [content]
    texts = (block.get("text") if isinstance(block, dict) else block for block in blocks)
    return [text for text in texts if text and isinstance(text, str)]


def decoded(value: object) -> object:
    """JSON inside a JSON string. What a model wrote wrongly stays text."""
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except (msgspec.DecodeError, RecursionError):
        return value


def call(tool: str, call_id: str | None, arguments: object) -> Event:
    folder = as_text(as_object(arguments).get("workdir"))
    return Event(
        id="",
        role="assistant",
        kind="tool_call",
        parts=list(strings_in(arguments)),
        cwd=folder if folder.startswith("/") else None,
        tool=tool or None,
        call_id=call_id,
        input=arguments,
    )


def result(call_id: str | None, texts: list[str], has_steps: bool) -> Event:
    event = Event(id="", role="tool", kind="tool_result", parts=[], call_id=call_id)
    header = _HEADER.match(texts[0]) if texts else None
    event.seconds = _seconds(header[0] if header else texts[0]) if texts else None
    if header:
        texts = [texts[0][header.end() :], *texts[1:]]
    if header and (header["exit"] or header["running"]):
        event.is_error = bool(int(header["code"] or 0))
        texts = [header["exit"], *texts] if event.is_error else texts
    elif header and header["script"]:
        event.decision = next(filter(None, map(decision_of, texts)), None)
        texts, has_failed_command = _unwrapped(texts)
        # A command that is an event of its own has its own failure.
        event.is_error = header["script"] == "failed" or (has_failed_command and not has_steps)
        event.script = "whole" if has_steps else None
    elif texts:
        event.decision = None if header else decision_of(texts[0])
        is_failure = not header and _FAILURE.match(texts[0])
        texts, has_failed_command = _unwrapped(texts)
        event.is_error = bool(is_failure or has_failed_command)
    event.is_error |= event.decision is not None
    event.parts = [("", text) for text in texts if text]
    return event


def _unwrapped(texts: list[str]) -> tuple[list[str], bool]:
    """A command's output may come as JSON, with its exit status."""
    outputs, has_failed = [], False
    for text in texts:
        fields = as_object(decoded(text)) if text.startswith("{") else {}
        ending = as_object(fields.get("metadata")) or fields
        is_wrapped = "output" in fields and not _TIMINGS.isdisjoint(ending)
        outputs += texts_of(fields.get("output")) if is_wrapped else [text]
        has_failed |= is_wrapped and bool(ending.get("exit_code"))
    return outputs, has_failed


def _seconds(text: str) -> float | None:
    """From a result's header, or from either end of the JSON that it is wrapped in."""
    timing = _TIMING.search(f"{text[:200]}\n{text[-200:]}")
    return float(timing[1]) if timing else None


def step(item: Item, started: str) -> Iterator[Event]:
    """A call that a script made. The item of a direct call has the call's id, and is a copy."""
    if not as_text(item.id).startswith("exec-"):
        return
    if item.type == "CommandExecution":
        made = call("exec_command", item.id, {"cmd": command_line(item.command)})
        made.cwd, printed = _folder(as_text(item.cwd)), [item.aggregated_output]
    elif item.type == "FileChange":
        changes = [_change(*entry) for entry in sorted(as_object(item.changes).items())]
        made = call("apply_patch", item.id, {"changes": changes})
        printed = [item.stdout, item.stderr]
    elif item.type == "McpToolCall":
        made = call(f"mcp__{item.server}__{item.tool}", item.id, item.arguments)
        failure = as_object(item.error).get("message")
        printed = [*texts_of(as_object(item.result).get("content")), failure]
    else:
        return
    made.script, made.timestamp = "step", started
    yield made
    seconds = as_object(item.duration).get("secs")
    yield Event(
        id="",
        role="tool",
        kind="tool_result",
        parts=[("", text) for text in texts_of(printed)],
        tool=made.tool,
        call_id=item.id,
        is_error=item.status != "completed",
        seconds=seconds if isinstance(seconds, int) else None,
        script="step",
    )


def command_line(command: object) -> str | list[str]:
    """What a shell was given to run, else the words as they are."""
    words = as_texts(command)
    return words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else words


def _change(path: str, change: object) -> dict[str, object]:
    details = as_object(change)
    return {"path": path, **{key: it for key, it in details.items() if it and key != "type"}}


def _folder(url: str) -> str | None:
    if "%" in url and url.startswith("file://"):
        from urllib.parse import unquote

        url = unquote(url)
    return url.removeprefix("file://") or None


def decision_of(text: str) -> Decision | None:
    """Who refused a call. Codex saves no approvals, and a refusal only as text."""
    if not _OPENING.match(text):
        return None
    for cause, row in _CAUSES:
        if any(words in text for words in row):
            return Decision(False, cause)
    # A hook or a rule may give a reason in its own words.
    return Decision(False, "rule")

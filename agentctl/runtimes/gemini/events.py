"""The events in one of Gemini's messages."""

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from agentctl.core.events import Cause, Decision, Event, Kind, Role, strings_in
from agentctl.runtimes.gemini.records import AFTER_A_SUMMARY, Call, Entry, responses_in, texts_of
from agentctl.runtimes.settings import as_object, as_text
from agentctl.runtimes.speakers import apart, disown, offered, shell_command, with_answers
from agentctl.runtimes.transcripts import UNDECODABLE, time_of

SHELL = "run_shell_command"
SPILL_MARKER = "For full output see: "
REFUSAL_MARKERS: tuple[str, ...] = (
    "User denied execution",
    "denied by policy",
    "requires user confirmation",
    "Tool execution blocked",
    '" not found',
)

_REFUSALS: dict[Cause, str] = {
    "user": r"\[Operation Cancelled\] Reason: User denied execution",
    "unattended": r'Tool execution for ".*" requires user confirmation',
    "hook": "Tool execution blocked: ",
    # A tool that a policy denies outright, as these are under `-p`, is taken from the model.
    "rule": r'Tool execution (for ".*" )?denied by policy'
    rf'|Tool "({SHELL}|write_file|replace|web_fetch|activate_skill)" not found',
}
_INJECTED = re.compile(
    r"\s*(<(session_context|loaded_context)>|\[System: |System: Potential loop"
    r"|System: Please continue|Please continue\.\Z|Background execution update:"
    r"|Here is (the|a summary of changes in the) user's editor context"
    r"|User has manually exited Plan Mode\. |- \*\*Workspace Directories:\*\*\n)"
)
# Under `-p`, that of a session's start is joined to the prompt.
_HOOKS_CONTEXT = re.compile("<(hook_context)>")
_ATTACHED = "--- Content from referenced files ---"
_STEERING = re.compile(r"User (?:steering update|hints):\n<user_input>\n(.*)\n</user_input>", re.S)
_TYPED_COMMAND = "I ran the following shell command:\n```sh\n"
_ITS_OUTPUT = "\n```\n\nThis produced the following result:\n```\n"
# What Gemini writes in the model's name.
_STAND_INS = (
    AFTER_A_SUMMARY,
    "[The previous response was interrupted before it completed.]",
)
_SPILL = re.compile(rf"Output too large\. .*{SPILL_MARKER}(.+)\n")
# Older versions begin with the command and its folder.
_BEFORE_OUTPUT = re.compile(r"(<untrusted_context.*\n|Command: (?s:.*?)\nDirectory: .*\n)?Output: ")
_AFTER_OUTPUT = re.compile(
    r"(\nError: \(none\))?(?P<exit>\nExit Code: (?P<code>.*))?(\nSignal: (?P<signal>.*))?"
    r"(\nBackground PIDs: .*)?(\nProcess Group PGID: .*)?(\n</untrusted_context>)?\Z"
)
_TAIL_CHARS = 400


def events_of(entry: Entry, is_subagent: bool) -> Iterator[Event]:
    """No id depends on what a later form of the message may add."""
    message = entry.message
    for name, event in _typed(entry, is_subagent) if message.type == "user" else _replied(entry):
        event.id, event.offset = f"{message.id}:{name}", entry.place
        event.timestamp = event.timestamp or time_of(message.timestamp)
        yield event


def _typed(entry: Entry, is_subagent: bool) -> Iterator[tuple[str, Event]]:
    texts, shown = texts_of(entry.message.content), texts_of(entry.message.display_content)
    if entry.is_retry or (len(texts) == 1 and _INJECTED.match(texts[0])):
        shown = []
    # A custom command's or an attachment's text was sent in place of what was typed, or with it.
    is_added = bool(entry.message.display_content)
    trimmed = {text.strip() for text in shown}
    texts = [text for text in texts if text.strip() not in trimmed]
    for number, text in enumerate(dict.fromkeys([*shown, *texts])):
        is_added |= text.strip() == _ATTACHED
        if text.strip() in entry.copies:
            continue
        if entry.is_summary:
            events = [_said("system", text, "summary")]
        elif is_added and text.strip() not in trimmed:
            events = [_said("system", text)]
        else:
            events = list(_spoken(text))
        for index, event in enumerate(events):
            if is_subagent:
                disown(event)
            yield f"{number}.{index}" if index else str(number), event


def _spoken(text: str) -> Iterator[Event]:
    if _INJECTED.match(text):
        yield _said("system", text)
    elif text.rstrip().endswith("</state_snapshot>"):
        yield _said("system", text, "summary")
    elif steering := _STEERING.match(text):
        yield _said("user", steering[1])
    elif text.startswith(_TYPED_COMMAND) and _ITS_OUTPUT in text:
        command, _, output = text.removeprefix(_TYPED_COMMAND).partition(_ITS_OUTPUT)
        yield from shell_command(command)
        yield _said("tool", output.removesuffix("\n```"), "tool_result")
    else:
        yield from (_said(role, piece) for role, piece in apart(text, _HOOKS_CONTEXT))


def _said(role: Role, text: str, kind: Kind = "message") -> Event:
    return Event(id="", role=role, kind=kind, parts=[("", text)])


def _replied(entry: Entry) -> Iterator[tuple[str, Event]]:
    """Of the notices on the screen, only a failure of the API is an event."""
    message = entry.message
    is_error = message.type == "error" and "API Error" in as_text(message.content)
    if message.type != "gemini" and not is_error:
        return
    for number, thought in enumerate(message.thoughts if type(message.thoughts) is list else ()):
        texts = texts_of([as_object(thought).get(it) for it in ("subject", "description")])
        if parts := [("", text) for text in texts]:
            yield f"t{number}", Event(id="", role="assistant", kind="thinking", parts=parts)
    texts = [it for it in texts_of(message.content) if it.strip() not in entry.copies]
    if parts := [("", text) for text in texts if text not in _STAND_INS]:
        yield "0", Event(id="", role="assistant", kind="message", parts=parts, is_error=is_error)
    calls = list(enumerate(message.tool_calls or ()))
    for number, call in calls:
        yield f"c{number}", _of_call(call, "assistant", "tool_call", list(strings_in(call.args)))
    for number, call in calls:
        for index, event in enumerate(_outcome(call)):
            event.timestamp = time_of(call.timestamp)
            yield f"r{number}.{index}" if index else f"r{number}", event


def _of_call(call: Call, role: Role, kind: Kind, parts: list[tuple[str, str]]) -> Event:
    tool, call_id = as_text(call.name) or None, as_text(call.id) or None
    given = call.args if kind == "tool_call" else None
    return Event(id="", role=role, kind=kind, parts=parts, tool=tool, call_id=call_id, input=given)


def _outcome(call: Call) -> list[Event]:
    if not (responses := responses_in(call.result, call)):
        return []
    texts = [text for _, text in strings_in(responses)] or [""]
    result = _of_call(call, "tool", "tool_result", [("", text) for text in texts])
    result.is_error = call.status in ("error", "cancelled")
    if spill := _SPILL.match(texts[0]):
        result.spill = spill[1]
    if error := as_text(as_object(responses[0]).get("error")):
        causes = (cause for cause, said in _REFUSALS.items() if re.match(said, error))
        result.is_error, cause = True, next(causes, None)
        result.decision = Decision(False, cause) if cause else None
    elif call.name == SHELL:
        _unwrap(result, texts[0])
    elif call.name == "ask_user":
        with suppress(*UNDECODABLE):
            answers = strings_in(as_object(msgspec.json.decode(texts[0])).get("answers"))
            labels = offered(as_object(call.args).get("questions"))
            return with_answers(result, [words for _, words in answers if words not in labels])
    return [result]


def _unwrap(result: Event, text: str) -> None:
    """A command that failed is a call that succeeded. Only the lines after its output tell."""
    start = opening.end() if (opening := _BEFORE_OUTPUT.match(text)) else 0
    if tail := _AFTER_OUTPUT.search(text, max(start, len(text) - _TAIL_CHARS)):
        has_failed = tail["code"] not in (None, "0", "(none)")
        result.is_error |= has_failed or tail["signal"] not in (None, "(none)")
        status = [("", tail["exit"].lstrip())] if has_failed else []
        result.parts[:1] = [("", text[start : tail.start()]), *status]

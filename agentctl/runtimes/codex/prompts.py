"""Which of the words that Codex files under the user's name a person typed."""

import re
from collections.abc import Iterator

from agentctl.core.events import Event, Role, said
from agentctl.runtimes.codex import tools
from agentctl.runtimes.settings import as_object, as_texts
from agentctl.runtimes.speakers import shell_command
from agentctl.runtimes.transcripts import typed_in

QUESTION_TOOL = "request_user_input"

# Before Codex marked what a person typed, only the opening told injected text from a prompt.
INJECTED = re.compile(
    r"# AGENTS\.md instructions|Warning: (apply_patch was|The maximum number of unified exec)"
    r"|<(environment_context|user_instructions|skill|turn_aborted|user_shell_command|user_action"
    r"|subagent_notification)>"
)
# Sent as prompts, by a schedule, a hook or another thread.
_SENT = re.compile(
    r"\s*(<(heartbeat|codex_delegation|codex_internal_context|subagent_notification|hook_prompt)\b"
    r"|Automation: [^\n]*\nAutomation ID: )"
)
# The editors and the app put sections of their own first, and add new kinds often. So a prompt of
# theirs is known by opening with any heading or tag, and having the heading of the request.
_SECTION = re.compile(r"\s*(#|<[a-z]|The attached pasted text)")
_REQUEST = re.compile(r"^## My request(?: for Codex)?:[ \t]*", re.MULTILINE)
_ONLY_CONTEXT = re.compile(
    r"\s*(# (Context from my IDE setup|Files mentioned by the user|In app browser):"
    r"|<in-app-browser-context\b)"
)
_REPLY = "send_user_message_question_reply"
_REPLY_FIELDS: tuple[tuple[Role, str], ...] = (("user", "answer"), ("system", "question"))
_SHELL = re.compile(
    r"<user_shell_command>\n<command>\n(?P<command>.*?)\n</command>\n<result>\n", re.DOTALL
)
_NOTE = "user_note: "


def prompt(text: str) -> Iterator[Event]:
    """The person's words come first, and then what was put around them."""
    if _SENT.match(text):
        yield from said("system", text)
    elif _SECTION.match(text) and (headings := list(_REQUEST.finditer(text))):
        # A selection above may quote the heading.
        request = text[headings[-1].end() :].strip()
        yield from prompt(request)
        yield from said("system", text[: headings[-1].end()])
    elif replies := _replies(text):
        for role, field in _REPLY_FIELDS:
            for words in tools.texts_of([reply.get(field) for reply in replies]):
                yield from said(role, words)
    else:
        yield from said("system" if _ONLY_CONTEXT.match(text) else "user", text)


def _replies(text: str) -> list[dict[str, object]]:
    """To questions that the agent did not wait for. Each repeats its question."""
    if not text.startswith(f"<{_REPLY}>"):
        return []
    rows = tools.decoded(text.strip().removeprefix(f"<{_REPLY}>").removesuffix(f"</{_REPLY}>"))
    return list(map(as_object, rows)) if isinstance(rows, list) else []


def injected(text: str) -> Iterator[Event]:
    """A typed `!command` is among these, and is in no other record of every version."""
    if not (typed := _SHELL.match(text)):
        yield from said("system", text)
        return
    yield from shell_command(typed["command"])
    printed = text[typed.end() :].removesuffix("\n</result>\n</user_shell_command>")
    result = tools.result(None, [printed], has_steps=False)
    result.tool = "exec_command"
    yield result


def answered(result: Event, call: Event) -> list[Event]:
    """The result with the options that were picked, which the agent wrote; then what was typed."""
    by_question = as_object(as_object(tools.decoded(result.parts[0][1])).get("answers"))
    answers = [
        it for each in by_question.values() for it in as_texts(as_object(each).get("answers"))
    ]
    if not answers:
        return [result]
    offered = {"None of the above", *(text for key, text in call.parts if key == "label")}
    result.parts = [("", text) for text in answers if text in offered]
    typed = (text.removeprefix(_NOTE) for text in answers if text not in offered)
    return [result, *(typed_in(result, text, number) for number, text in enumerate(typed))]

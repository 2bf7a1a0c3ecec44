"""Telling a person's words from what stands beside them. Every piece stays verbatim."""

import re
from collections.abc import Iterable, Iterator

from agentctl.core.events import Event, Role
from agentctl.runtimes.settings import as_object

# How a program's prompt opens: it gives the model a part to play, or is a memory plugin's.
_TEMPLATE = re.compile(
    r"\s*(You are (an?|the) |Hello memory agent|<observed_from_primary_session>)"
)
_BARE_COMMAND = re.compile(r"/[\w:-]*\s*", re.ASCII)


def apart(text: str, opening: re.Pattern[str]) -> Iterator[tuple[Role, str]]:
    """The runtime's tagged blocks, and the text around them. Group 1 of `opening` is the tag.

    A block in the middle of a line is something that the person quotes.
    """
    done = place = 0
    unclosed: set[str] = set()
    while found := opening.search(text, place):
        start, place, tag = found.start(), found.end(), found[1]
        end = 0 if tag in unclosed else _end_of(text, tag, place)
        if not end:
            unclosed.add(tag)
            if start:
                continue
            end = len(text)
        before = text[max(done, start - 80) : start].rstrip(" \t")
        if before and not before.endswith("\n") and text[end : end + 1] not in ("", "\n"):
            place = end
            continue
        if typed := text[done:start].strip():
            yield "user", typed
        yield "system", text[start:end]
        done = place = end
    if rest := (text[done:].strip() if done else text):
        yield "user", rest


def _end_of(text: str, tag: str, start: int) -> int:
    """The last closing tag before the next opening one, as a block may quote its own. Or 0."""
    closing = f"</{tag}>"
    if (first := text.find(closing, start)) < 0:
        return 0
    following = text.find(f"<{tag}", first)
    return text.rfind(closing, first, len(text) if following < 0 else following) + len(closing)


def words_in(typed: str) -> str:
    """Of a slash command, its arguments. A `!command` says nothing to the agent."""
    if typed.startswith("<command-"):
        return typed.partition("<command-args>")[2].rpartition("</command-args>")[0].strip()
    is_command = typed.startswith("<bash-input>") or _BARE_COMMAND.fullmatch(typed)
    return "" if is_command else typed.strip()


def as_typed(text: str) -> str:
    """A `/command` or a `!command`, without the tags that it is stored in."""
    if text.startswith("<bash-input>"):
        return "!" + text.removeprefix("<bash-input>").rstrip().removesuffix("</bash-input>")
    named = text.startswith("<command-") and re.search("<command-name>/?([^<]+)</", text)
    is_all = named and text.rstrip().endswith(("</command-args>", "-name>", "-message>"))
    return f"/{named[1]} {words_in(text)}".rstrip() if named and is_all else text


def shell_command(command: str | None) -> Iterator[Event]:
    """A `!command` that a person typed."""
    if command:
        yield Event(id="", role="user", kind="message", parts=[("", command)], origin="shell")


def is_shell_command(event: Event) -> bool:
    return event.origin == "shell" or any(it.startswith("<bash-input>") for _, it in event.parts)


def unwrapped(failure: str) -> str:
    """Without the tag that Claude Code puts around a failure of its own."""
    return failure.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")


def is_template(prompt: str) -> bool:
    return _TEMPLATE.match(prompt) is not None


def disown(event: Event) -> None:
    """For a session that a program or a parent agent prompts."""
    if event.role == "user" and event.origin != "answer":
        event.role, event.origin = "system", "script"


def with_answers(result: Event, answers: Iterable[object]) -> list[Event]:
    """The result, then what the person typed into it. That leaves the result, to be found once."""
    events = [result]
    for words in answers:
        if isinstance(words, str) and (words := words.strip()):
            _cut(result, words)
            events.append(
                Event(id="", role="user", kind="message", parts=[("", words)], origin="answer")
            )
    return events


def _cut(result: Event, words: str) -> None:
    # A short answer may also stand in the question, or in the runtime's own sentence.
    for lead in ('="', ": ", "\n", '"', ""):
        for place, (key, text) in reversed(list(enumerate(result.parts))):
            before, found, after = text.rpartition(lead + words)
            if found:
                kept = [(key, piece) for piece in (before + lead, after) if piece]
                result.parts[place : place + 1] = kept
                return


def offered(questions: object) -> set[str]:
    """The labels of the agent's options. To pick one is not to type it."""
    return {
        label
        for question in (questions if isinstance(questions, list) else ())
        if isinstance(options := as_object(question).get("options"), list)
        for option in options
        if isinstance(label := as_object(option).get("label"), str)
    }

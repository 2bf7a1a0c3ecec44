"""Counting once what a script and its steps both hold: a command's text, or its output."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from agentctl.core.events import Event
from agentctl.search.reader import Reader

T = TypeVar("T")


def without_echoes(
    found: Iterable[T], event_of: Callable[[T], Event], reader: Reader
) -> Iterator[T]:
    """Leaves out a script if a call that it made was found, and its output if such a call's was."""
    held: T | None = None
    last_output = -1
    for each in found:
        event = event_of(each)
        is_call = event.kind == "tool_call"
        if event.script == "whole" and is_call:
            yield from () if held is None else (held,)
            held = each
            continue
        if event.script == "whole" and last_output >= 0:
            if (script := reader.partner(event)) and script.offset < last_output:
                continue
        elif event.script == "step" and not is_call:
            last_output = event.offset
        elif event.script == "step" and held is not None:
            end = reader.partner(event_of(held))
            yield from (held,) if end and end.offset < event.offset else ()
            held = None
        yield each
    yield from () if held is None else (held,)

"""The records of a Gemini session, and the messages that they add up to.

A message is written again as it grows, and patched later. Gemini also takes messages out of what
the model sees, after a refusal, a rewind or a compression. Those stay, as they did happen.
"""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

import msgspec
from msgspec import Struct, field

from agentctl.core.events import strings_in
from agentctl.runtimes.settings import as_object

AFTER_A_SUMMARY = "Got it. Thanks for the additional context!"

_TYPES = ("user", "gemini", "info", "warning", "error")


class Call(Struct, gc=False):
    id: Any = None
    name: Any = None
    args: Any = None
    result: Any = None
    status: Any = None
    # That of its last change.
    timestamp: Any = None


class Message(Struct, gc=False, rename="camel"):
    id: Any = None
    timestamp: Any = None
    type: Any = None
    content: Any = None
    # What the person typed, where the model was sent something else.
    display_content: Any = None
    thoughts: Any = None
    tool_calls: list[Call] | None = None
    tokens: Any = None
    model: Any = None


class _Patch(Message, gc=False, rename="camel"):
    updates: list[Message] = []
    remove_ids: list[str] = []


class _Fields(Struct, gc=False):
    summary: Any = None
    messages: list[Message] | None = None


class Record(Message, gc=False, rename="camel"):
    """A line, or the whole of an older file."""

    start_time: Any = None
    summary: Any = None
    messages: list[Message] = []
    fields: _Fields | None = field(default=None, name="$set")
    patch: _Patch | None = field(default=None, name="$patch")


decode = msgspec.json.Decoder(Record).decode


class Entry(Struct, gc=False):
    message: Message
    place: int
    # Whether any of its records passed the sieve.
    is_wanted: bool
    # Those of its texts, trimmed, that repeat a message which it replaced.
    copies: frozenset[str] = frozenset()
    is_summary: bool = False
    # Gemini or a hook has sent the model back to work, and the turn's prompt is shown again.
    is_retry: bool = False


class Messages:
    """Each in its last form, in the order of their first."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.summary: object = None
        self._gone: set[str] = set()
        # The texts of all prompts; and the same, while a compression writes its copies.
        self._said: set[str] = set()
        self._summarised: set[str] = set()
        # The last one, as it was typed and as it was sent.
        self._prompt = "", ""

    def take(self, record: Record, is_wanted: bool) -> None:
        for message in (record, *record.messages):
            self._put(message, is_wanted)
        if record.start_time:
            self.summary = record.summary or self.summary
        if fields := record.fields:
            self.summary = fields.summary or self.summary
            if fields.messages is not None:
                kept = self._gone.union(str(it.id) for it in fields.messages)
                self._rewrite(fields.messages, self.entries.keys() - kept, is_wanted)
        if patch := record.patch:
            self._rewrite([patch, *patch.updates], patch.remove_ids, is_wanted)

    def _put(self, message: Message, is_wanted: bool) -> None:
        if not isinstance(message.id, str):
            return
        if isinstance(message.content, list):
            # The rest is attachments, and a second copy of each result.
            message.content = texts_of(message.content)
        if entry := self.entries.get(message.id):
            _update(entry.message, message)
            entry.is_wanted |= is_wanted
        elif message.type in _TYPES:
            self._add(Entry(message, len(self.entries), is_wanted))

    def _add(self, entry: Entry) -> None:
        message, texts = entry.message, texts_of(entry.message.content)
        if message.type == "gemini" and message.model:
            self._summarised = set()
        elif message.type == "gemini" and texts == [AFTER_A_SUMMARY] and self.entries:
            next(reversed(self.entries.values())).is_summary = True
            self._summarised = self._said
        elif self._summarised:
            # Now, since the line that removes the originals may not be written yet.
            entry.copies |= _repeating(entry, self._summarised)
        elif message.type == "user" and texts:
            shown, (prompt, sent) = texts_of(message.display_content), self._prompt
            # A command may give another text each time.
            entry.is_retry = shown == [prompt] and texts[0] != sent and prompt[0] != "/"
            if not entry.is_retry:
                self._prompt = (shown or texts)[0], texts[0]
        if message.type == "user":
            self._said |= _trimmed(entry)
        self.entries[message.id] = entry

    def _rewrite(self, changes: list[Message], removed: Iterable[str], is_wanted: bool) -> None:
        """A compression writes the turns that it keeps under new ids, and removes the old ones."""
        gone = [self.entries[id] for id in removed if id in self.entries]
        repeated = {text for it in gone for text in _trimmed(it)}
        last = max((it.place for it in gone), default=-1)
        for change in changes:
            entry = self.entries.get(str(change.id))
            before = _trimmed(entry) if entry and gone else set()
            self._put(change, is_wanted)
            if entry and entry.place <= last:
                # It may have been joined with a neighbour.
                entry.copies |= (_trimmed(entry) - before) & repeated
        if gone:
            self._gone.update(it.message.id for it in gone)
            self._summarised = set()
            for entry in takewhile(lambda it: it.place > last, reversed(self.entries.values())):
                entry.copies |= _repeating(entry, repeated)


def _repeating(entry: Entry, originals: set[str]) -> set[str]:
    """A reply that names no model came from none."""
    is_copy = entry.message.type == "gemini" and not entry.message.model
    return _trimmed(entry) if is_copy else _trimmed(entry) & originals


def _trimmed(entry: Entry) -> set[str]:
    return {text.strip() for text in texts_of(entry.message.content)}


def _update(message: Message, change: Message) -> None:
    """A patch has only some fields. The first time stays, since an event is known by it."""
    for name in ("content", "display_content", "thoughts", "tokens", "model"):
        if (value := getattr(change, name)) is not None:
            setattr(message, name, value)
    calls = message.tool_calls = message.tool_calls or []
    places = {str(it.id): n for n, it in enumerate(calls)}
    for call in change.tool_calls or ():
        if (place := places.get(str(call.id))) is None:
            calls += [call] if call.name else []
            continue
        known = calls[place]
        if call.name:
            calls[place] = call
        # To save context, Gemini masks old results.
        is_cut = known.result and _length(call.result, call) < _length(known.result, call)
        calls[place].result = known.result if is_cut else call.result


def _length(result: object, call: Call) -> int:
    return sum(len(text) for _, text in strings_in(responses_in(result, call)))


def _parts(content: object) -> list[Any]:
    return content if isinstance(content, list) else [content]


def texts_of(content: object) -> list[str]:
    """Without the thoughts, calls and results that other fields hold too."""
    parts = (it for it in _parts(content) if not as_object(it).get("thought"))
    texts = (it.get("text") if isinstance(it, dict) else it for it in parts)
    return [text for text in texts if text and isinstance(text, str)]


def responses_in(result: object, call: Call) -> list[object]:
    """A patch gives each call the results of all that were made together."""
    answers = [as_object(as_object(it).get("functionResponse")) for it in _parts(result)]
    own = [it.get("response") for it in answers if it and it.get("id") in (call.id, None)]
    return [*own, *texts_of(result)]

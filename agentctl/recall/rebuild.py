"""A new index from what can be read of the old one. Call these inside `only_writer`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from agentctl.core.files import open_regular
from agentctl.core.problems import Problems
from agentctl.core.times import recorded_time
from agentctl.core.writes import storing, sync_folder
from agentctl.recall import sqlite
from agentctl.recall.forgetting import Forgetting
from agentctl.recall.messages import Message
from agentctl.recall.reading import is_intact, redacted_anew
from agentctl.recall.salvage import rows_in


def rebuild(home: Path, agent: str, problems: Problems) -> int:
    """How many messages it kept. The next update reads every transcript again.

    The old file stands until the new one is whole. No copy is kept, since nothing more can be read
    from it, and it would hold on to what is erased later.
    """
    path, draft = sqlite.index_path(home), sqlite.draft_path(home)
    if not path.exists():
        return 0
    _roll_back(home, agent)
    try:
        with storing(path), open(open_regular(path)[0], "rb") as old:
            with sqlite.writing_at(draft, agent) as index:
                _fill(index, old.fileno(), Forgetting(home), problems)
                kept = index.count()
            # SQLite would play the old file's journal back into the new one.
            Path(f"{path}-journal").unlink(missing_ok=True)
            os.replace(draft, path)
            sync_folder(path.parent)
    finally:
        sqlite.drop_draft(home)
    return kept


def _roll_back(home: Path, agent: str) -> None:
    """What a killed update left half written. An index of a later release is not ours to read."""
    with suppress(sqlite.Damaged), sqlite.writing(home, agent):
        pass


def _fill(index: sqlite.Index, old: int, forgetting: Forgetting, problems: Problems) -> None:
    believed = ""
    for row in rows_in(old):
        problems.check_deadline()
        if message := _message_in(row):
            if not forgetting.refuses(message):
                index.add(redacted_anew(message))
        elif len(row) == 1:
            with suppress(msgspec.DecodeError, TypeError):
                state = msgspec.json.decode(row[0], type=sqlite.State)
                believed = recorded_time(state.believed or state.updated) or ""
    forgetting.write()
    index.set_state(replace(index.state(), believed=believed))
    index.commit()


def _message_in(row: list[Any]) -> Message | None:
    """The first value is the id, which the new index gives out afresh."""
    if len(row) != len(Message._fields) + 1:
        return None
    try:
        message = msgspec.convert(row[1:], Message, strict=False)
    except msgspec.ValidationError:
        return None
    return message if is_intact(message) and recorded_time(message.timestamp) else None

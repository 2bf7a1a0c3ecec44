"""Putting some text into a home that a runtime really wrote."""

import sqlite3
from contextlib import closing

from tests.runtimes.rows import ROWS

TEXT_COLUMNS = {"hermes": ("messages", "content"), "opencode": ("part", "data")}


def plant(box, runtime, text):
    """After each copy of one prompt. Gives the files that changed. `text` needs no escapes."""
    row = ROWS[runtime]
    row.fill(box)
    planted = f"{row.typed} {text} "
    if runtime in TEXT_COLUMNS:
        table, column = TEXT_COLUMNS[runtime]
        path = next(box.home.rglob("*.db"))
        with closing(sqlite3.connect(path)) as connection, connection:
            update = (
                f"UPDATE {table} SET {column} = replace({column}, ?1, ?2) WHERE instr({column}, ?1)"
            )
            connection.execute(update, [row.typed, planted])
        return [path]
    typed, files = row.typed.encode(), sorted(box.home.rglob("*.jsonl"))
    own = [it for it in files if {runtime, f".{runtime}"} & set(it.relative_to(box.home).parts)]
    changed = [it for it in own if typed in it.read_bytes()]
    for path in changed:
        path.write_bytes(path.read_bytes().replace(typed, planted.encode()))
    return changed

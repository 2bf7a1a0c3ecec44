"""The ledger's history and old places, as 0.2.0 stored them, still open."""

import json
import shutil

import pytest

from tests.stored.samples import STORED

SAMPLE = STORED / "0.2.0/etc"


@pytest.fixture
def old(box):
    """With the entries as the history last saw them, and the change that was cut short."""
    shutil.copytree(SAMPLE / "history", box.root / "etc/history")
    box.write(box.root / "etc/leftovers.json", (SAMPLE / "leftovers.json").read_text())
    texts = json.loads((SAMPLE / "history/seen.json").read_text())["texts"]
    [edit] = json.loads((SAMPLE / "history/pending.json").read_text())["edits"]
    for file, text in (texts | {edit["file"]: edit["after"]}).items():
        box.write(box.root / f"etc/{file}.yaml", text)
    return box


def test_the_history_is_read_and_gone_back_in(old):
    removal, by_hand, *_ = old.run("agents", "history").items
    assert (removal["agent"], removal["command"]) == ("grace", "agents remove")
    assert (by_hand["cause"], by_hand["diff"]) == ("hand", ["+review_every: 5"])
    warnings = old.run("agents", "list").json()["warnings"]
    assert [it["code"] for it in warnings] == ["not_cleaned", "unfinished_change"]

    assert old.run("agents", "rollback", "grace").json()["settings"]["host"] == "build-1"
    assert old.run("agents", "list").json()["warnings"] == []
    assert old.run("agents", "get", "ada", "model").json()["value"] is None

"""What `status`, `doctor` and the report say of a pause."""

from tests.support.history import Past
from tests.support.metrics import SELF

REASON = "<b>bad</b> \x1b[31mskill"


def test_a_paused_agent_is_not_broken_then_or_afterwards(box):
    past = Past(box.home)
    past.applied(10)
    past.dream(5)
    assert box.items("status")[0]["health"] == "broken"

    box.run("pause", "self", "--reason", REASON)

    [row] = box.items("status")
    assert (row["health"], row["faults"], row["paused"]["reason"]) == ("off", [], REASON)
    table = box.run("status", "self", "-o", "table").stdout
    assert f"paused by {row['paused']['by']} since" in table and "\x1b[31m" not in table
    assert "1 paused" in table and "learning is off" not in table
    assert (
        f'agentctl_paused{{{SELF},by="self"}} 1' in box.run("status", "self", "--prometheus").stdout
    )
    [finding] = [it for it in box.items("doctor") if it["check"] == "loop"]
    assert finding["result"] == "warn" and "`agentctl unpause self`" in finding["fix"]
    box.run("report", "self")
    [page] = [it.read_text() for it in box.workspace.glob("*.html")]
    assert "Learning is paused" in page and "&lt;b&gt;bad" in page and "<b>bad" not in page

    box.run("unpause", "self")

    [row] = box.items("status")
    assert (row["health"], row["paused"]) == ("idle", None)

"""The edges of what an agent may write over MCP."""

import time
from concurrent.futures import ThreadPoolExecutor, wait

import time_machine

from agentctl.core.problems import Problems
from agentctl.learn.lessons.transaction import writing
from agentctl.mcp import server, writes
from agentctl.store.journal.skill_states import SkillMark, mark_log
from agentctl.store.journal.verdicts import Verdict, verdict_log
from tests.learn.test_form import memory
from tests.mcp.test_writes import SKILL, memories, note, patch
from tests.support.transcripts import call, result

TIP = "Releases must be signed by the vendor's."


def test_a_draft_that_waits_is_not_let_through_by_asking_again(tools):
    tools.set(AGENTCTL_ADOPT="review")
    first = tools.ok("memory", **note())
    tools.set(AGENTCTL_ADOPT="auto")
    assert (tools.ok("memory", **note()), memories(tools)) == (first, {})


def test_the_cap_on_new_skills_stops_neither_a_patch_nor_a_memory(tools):
    tools.set(DREAM_MAX_NEW_SKILLS=1)
    tools.ok("skill_manage", **SKILL)
    assert "waits for a person or the gate" in tools.ok("skill_manage", **patch())
    assert tools.ok("memory", **note()).startswith("Created")


def test_only_the_agents_own_writes_of_the_last_day_count_against_it(tools, monkeypatch):
    monkeypatch.setattr(writes, "MOST_IN_A_DAY", 2)
    with time_machine.travel(int(time.time()), tick=False) as clock:
        nights = Verdict(candidate="c-1", status="staged", proposal=memory())
        verdict_log(tools.box.home).append(nights)
        tools.ok("memory", **note("one")), tools.ok("memory", **note("two"))
        clock.shift(86400 - 1)
        assert "2 writes" in tools.refused("memory", **note("three"))
        clock.shift(1)
        tools.ok("memory", **note("three"))


def test_a_pinned_skill_does_not_keep_the_memory_of_its_name(tools):
    tools.ok("memory", **note())
    mark_log(tools.box.home).append(SkillMark(runtime="claude", name="tabs", mark="pinned"))
    tools.ok("memory", action="remove", name="tabs")
    assert memories(tools) == {}


def test_the_longest_new_sentences_are_traced_to_the_web(tools):
    long, short = TIP.replace(".", "!"), TIP.replace("vendor's.", "vendors!")
    own = [f"The team's own rule number {number} is a short one!" for number in range(6)]
    longest = f"{TIP[:-1]} helper, before anything else is done"
    tools.ok("memory", **note("earlier", long))
    tools.record(call("w", "WebFetch", {"url": "x"}), result("w", f"{long} {short} {longest}"))

    def is_held(name, body, **more):
        return "repeats web" in tools.ok("memory", **note(name, body, **more))

    assert (len(long), len(short)) == (40, 39)
    assert is_held("a", f"Mine\n- {long}\nMine")
    assert is_held("b", " ".join([*own, longest]))
    assert not is_held("c", short)
    assert not is_held("earlier", f"{long} More.", action="replace")


def test_a_call_in_no_transcript_is_not_said_to_repeat_the_web(tools):
    reply = server.call(server.all_tools(), "memory", note(body=f"{TIP[:-1]} key"), "claude")
    assert reply.text.startswith("Created")


def test_an_edit_that_was_made_and_undone_can_be_made_again(tools):
    tools.ok("memory", **note(body="One."))
    for body in ("Two.", "One.", "Two."):
        tools.ok("memory", **note(body=body, action="replace"))
        assert memories(tools) == {"tabs": body}


def test_archiving_waits_for_a_pin_that_is_being_written(tools):
    tools.ok("skill_manage", **SKILL)
    home, name = tools.box.home, SKILL["name"]
    with ThreadPoolExecutor() as pool, writing(home, Problems("self")):
        reply = pool.submit(tools, "skill_manage", action="archive", name=name)
        # Time enough to look at the pins, if it did so without the lock.
        wait([reply], timeout=0.5)
        mark_log(home).append(SkillMark(runtime="claude", name=name, mark="pinned"))
    assert "has pinned" in reply.result().text

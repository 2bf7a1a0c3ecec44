from agentctl.learn.tune import failures
from agentctl.learn.tune.reflect import reflect_prompt
from agentctl.learn.tune.replay import Replay, wants_of
from agentctl.model.call import MAX_PROMPT_CHARS
from agentctl.store.journal.verdicts import Proposal
from agentctl.store.tasks import OPS, Check, Judge, TuningTask
from tests.learn.test_tasks import KEY


def failure(*faults, reply="No.", objection=""):
    task = TuningTask(task_id=1, task=reply, judge=Judge("rule"))
    return Replay(task, reply, list(faults), objection)


def test_a_rare_fault_is_shown_however_late_it_comes_and_is_counted_as_rare():
    rare = failure("rhyme")
    failed = [failure("be short")] * 50 + [rare]
    assert failures.varied(failed) == [failed[0], rare, failed[0]]
    assert failures.unmet(failed) == ["50 of 51 failed to be short", "1 of 51 failed to rhyme"]


def test_failures_that_differ_are_shown_up_to_a_limit_and_what_is_left_out_is_said():
    assert len(failures.varied([failure("rhyme", objection=f"{n}") for n in range(40)])) == 10
    assert failures.unmet([failure(f"say {n}") for n in range(40)])[-1].startswith("and 10 more")
    shown = failures.record_of(failure("rhyme", reply="x" * 5000))
    assert shown["wrong_answer"].endswith("[cut from 5000 characters]")


def test_every_kind_of_check_is_put_in_words_with_no_secret():
    judge = Judge("rubric", tuple(Check(op, KEY) for op in OPS), f"Says {KEY}")
    wants = wants_of(TuningTask(task_id=1, task="Go", judge=judge))
    assert len(set(wants)) == len(OPS) + 1 and KEY not in "".join(wants)


def test_the_longest_text_leaves_room_for_some_failures():
    body = "Be kind. " * 7000
    text = Proposal(
        action="update", kind="skill", runtime="pi", name="a", description="", body=body
    )
    long = '" ' * 1000
    failed = [failure(f"{n}{long}", reply=long, objection=long) for n in range(100)]
    prompt = reflect_prompt(text, failed, "")
    assert body in prompt and "wrong_answer" in prompt and len(prompt) < MAX_PROMPT_CHARS

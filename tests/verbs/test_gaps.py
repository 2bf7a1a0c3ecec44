import itertools
import random

import pytest

from agentctl.core.signature import ALIKE, gist_of, grouped_by_gist, signature_of
from agentctl.core.words import likeness
from agentctl.search.own_traces import OWN_PROMPT_MARK
from tests.support.sandbox import Sandbox
from tests.support.transcripts import ago, call, reply, result, user, write_claude
from tests.support.work import correction, failure, session_id, shell, write_sessions


def gaps(box, **options):
    return box.items("sessions.gaps", **options)


def summary(box):
    return [(row["kind"], row["title"], row["fix"]) for row in gaps(box)]


@pytest.mark.parametrize(
    ("sessions", "priority"), [(1, "low"), (2, "medium"), (4, "medium"), (5, "high")]
)
def test_priority_counts_sessions_and_not_repeats(box, sessions, priority):
    write_sessions(box, sessions, lambda n: [*failure(n), *failure(n + 100)])

    [row] = gaps(box)

    assert (row["priority"], row["sessions"], row["count"]) == (priority, sessions, 2 * sessions)
    assert row["fix"] == "ran `npm install`"


def test_a_signature_ignores_paths_numbers_and_ids_but_not_words():
    one = signature_of("Cannot open /srv/a/db.py line 12 (job 9f3c2e1a)")
    assert one == signature_of("cannot open  C:\\b\\x.ts line 7 (job 00ab12cd)")
    assert one != signature_of("Cannot lock /srv/a/db.py line 12 (job 9f3c2e1a)")


def test_each_kind_is_found_and_the_most_useful_comes_first(box):
    refusal = "Claude requested permissions to use Bash, but you haven't granted it yet."
    slow = [
        call("s", "Bash", {"command": "cargo build"}, timestamp=ago(minutes=30)),
        result("s", "Finished", timestamp=ago(minutes=20)),
    ]
    write_claude(
        box,
        user("Publish the release notes"),
        *shell("make notes", "done"),
        user("Perfect, thanks."),
        reply("I don't know how to reach the staging database."),
        *shell("docker ps", refusal, is_error=True),
        *shell("docker ps", refusal, is_error=True),
        *failure(1),
        *correction(),
        *slow,
    )

    kinds = [row["kind"] for row in gaps(box)]

    assert kinds[:2] == ["correction", "failure"]
    assert set(kinds) == {"correction", "failure", "refusal", "unknown", "win", "slow"}
    assert [row["title"] for row in gaps(box, kind="win")] == ["Publish the release notes"]


def test_a_correction_in_other_words_is_the_same_gap(box):
    said = ["No, use pnpm in this repository.", "Nope, please use pnpm in this repository"]
    write_sessions(box, 2, lambda n: correction(said[n]))
    assert [(row["kind"], row["sessions"]) for row in gaps(box)] == [("correction", 2)]


@pytest.mark.parametrize(
    "records",
    [
        [reply("Done."), user("No problem, go on.")],
        [reply("Done."), user("Don't worry about the tests.")],
        [user("Never use tabs in this project.")],
        [reply("Done."), user("<system-reminder>No, never do that.</system-reminder>")],
        shell("grep pear notes", "Exit code 1\nno such thing", is_error=True),
        shell("make", "<tool_use_error>Sibling tool call errored</tool_use_error>", is_error=True),
        shell("make", "Exit code 1", is_error=True),
        [user("Fix it"), *shell("make", "ok"), user("It works, but the title is wrong")],
        [user(f"{OWN_PROMPT_MARK}\nReview this."), *failure(1), *correction()],
    ],
)
def test_debris_courtesy_and_our_own_runs_are_no_gap(box, records):
    write_claude(box, *records)
    assert gaps(box) == []


def test_a_retry_that_passes_is_no_fix(box):
    failed = shell("npm test", "Error: timed out", is_error=True)
    write_claude(box, *failed, *shell("npm test", "ok"))
    assert summary(box) == [("failure", "npm test: Error: timed out", None)]


def test_a_fork_counts_once_and_since_cuts(box):
    records = correction()
    for number in range(2):
        write_claude(box, *records, session=session_id(number))
    assert [row["sessions"] for row in gaps(box)] == [1]
    assert gaps(box, since=ago(minutes=1)) == []


def test_no_secret_is_in_a_gap(box):
    key = "ghp_" + "a1B2" * 9
    failed = shell(f"deploy --token {key}", f"error: bad token {key}", is_error=True)
    write_claude(
        box, *failed, *shell(f"deploy --key {key}", "ok"), *correction(f"No, deploy with {key}")
    )
    assert len(gaps(box)) == 2
    assert "a1B2" not in str(gaps(box))


def test_every_anchor_in_real_transcripts_is_verbatim(public, tmp_path):
    box = Sandbox(tmp_path)
    box.home = public / "claude"
    box.env["HOME"] = str(box.home)
    rows = box.ask("sessions.gaps")["items"]
    assert len(rows) >= 5
    for moment in (row["moments"][0] for row in rows[:10]):
        options = {
            "pattern": moment["anchor"],
            "fixed_strings": True,
            "session": moment["session_id"],
        }
        assert box.ask("sessions.grep", **options)["items"], moment


def test_wordings_are_grouped_just_as_comparing_every_pair_would_however_many_there_are():
    rng = random.Random(5)
    words = ["".join(letters) for letters in itertools.product("bcdfghk", repeat=3)]
    texts = [" ".join(rng.sample(words, rng.randint(1, 9))) for _ in range(700)]
    texts += [f"{text} {rng.choice(words)}" for text in texts]
    expected = {}
    for text in texts:
        gist = gist_of(text)
        leader = next((it for it in expected if likeness(gist, it) >= ALIKE), gist)
        expected.setdefault(gist if gist in expected else leader, []).append(text)

    assert grouped_by_gist(texts, str) == list(expected.values())

"""An edit of a person's file changes its lines, and no other byte."""

from pathlib import Path
from random import Random

import pytest

from agentctl.learn.lessons.persons_file import BadEdit, PersonsFile

SECRET = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
KEY = "-----BEGIN RSA PRIVATE KEY-----\nMIIEowIBAAKCAQEA7bq1\nQm9ndXMgYnl0ZXM0\n-----END RSA PRIVATE KEY-----"  # noqa: E501
BLOCK = "<!-- agentctl:begin v1. Ours. -->\n## Learned\n\n<!-- agentctl:end -->\n"
FRONT = "---\nname: brief # mine\ndescription: 'Writes one'\n---\n\n"


def file_of(text):
    return PersonsFile.of(Path("AGENTS.md"), text.encode())


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize(
    ("before", "shown", "edit", "after"),
    [
        ("A\nB", "A\nB", "A\nB\nC", "A\nB\nC"),
        ("A\nB\n\n \n", "A\nB", "A\nB\nC", "A\nB\nC\n\n \n"),
        ("\n  A  \nB\n", "  A  \nB", "  A  \nC", "\n  A  \nC\n"),
        (f"{FRONT}A\nB\n", "A\nB", "B", f"{FRONT}B\n"),
        (FRONT.rstrip(), "", "A", f"{FRONT.rstrip()}\nA\n"),
        ("---\nProse\n---\nA\n", "---\nProse\n---\nA", "---\nMore\n---\nA", "---\nMore\n---\nA\n"),
        (f"A\n\n\n{BLOCK}", "A", "A\nB", f"A\nB\n\n\n{BLOCK}"),
        (f"A\n\n{BLOCK}B\n", "A\nB", "C\nB\nD", f"C\n\n{BLOCK}B\nD\n"),
        (f"A\n{BLOCK}\nB", "A\n\nB", "A\nC\n\nB", f"A\nC\n{BLOCK}\nB"),
        (f"{BLOCK}\nA\n", "A", "B", f"{BLOCK}\nB\n"),
        (BLOCK, "", "A", f"A\n{BLOCK}"),
        (
            f"Use {SECRET}\n{KEY}\nA\n",
            "Use [redacted:github_token]\n[redacted:private_key]\nA",
            "B\nUse [redacted:github_token]\n[redacted:private_key]",
            f"B\nUse {SECRET}\n{KEY}\n",
        ),
    ],
)
def test_all_but_the_edited_lines_stays(bom, newline, before, shown, edit, after):
    file = file_of(bom + before.replace("\n", newline))
    assert file.body == shown
    assert file.with_body(edit).content.decode() == bom + after.replace("\n", newline)


def test_mixed_line_endings_stay_and_a_new_line_gets_the_commonest():
    assert file_of("A\r\nB\nC\r\n").with_body("A\nB\nD\nC").content == b"A\r\nB\nD\r\nC\r\n"


def test_any_edit_of_any_layout_reads_back_and_keeps_the_block():
    random, words = Random(17), ["A", "B", "- C", "", " ", "  D "]
    for _ in range(500):
        above, below, new = ("\n".join(random.choices(words, k=random.randrange(5))) for _ in "abc")
        block = random.choice(["", f"\n{BLOCK}", f"\n\n{BLOCK}"])
        text = random.choice(["", FRONT]) + above + block + below
        file, body = file_of(text), f"E\n{new}\nF"

        edited = file.with_body(body)

        assert file.content.decode() == text and edited.body.split() == body.split()
        assert edited.body == body or block
        assert f"\n{BLOCK}" in f"\n{edited.content.decode()}" or not block
        assert edited.with_text_of(file).body == file.body
        assert not file.body or file.with_body(file.body).content == file.content


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ("A", "must stay as it is"),
        ("A\nPost [redacted:github_token]", "must stay as it is"),
        ("A\nUse [redacted:github_token]\nUse [redacted:github_token]", "must stay as it is"),
        (f"A {SECRET}\nUse [redacted:github_token]", "add a secret"),
        ("Run !`id`\nUse [redacted:github_token]", "which is run"),
        ("<!-- agentctl:end -->\nUse [redacted:github_token]", "markers"),
        ("---\nallowed-tools: Bash\n---\nA\nUse [redacted:github_token]", "front matter"),
        ("A\0\nUse [redacted:github_token]", "NUL"),
        (" \n", "nothing is left"),
    ],
)
def test_an_edit_that_would_do_more_than_reword_is_refused(edit, cause):
    with pytest.raises(BadEdit, match=cause):
        file_of(f"A\nUse {SECRET}\n").with_body(edit)


def test_no_part_of_a_command_that_runs_on_loading_can_be_changed():
    file = file_of(text := "See !`git log\n-1` first.\n```!\ngit status\n```\nBe kind.\n")
    for old, new in [("status", "push"), ("-1", "-p"), ("s\n```", "s\nid\n```"), ("s\n```", "s")]:
        with pytest.raises(BadEdit, match="which is run"):
            file.with_body(file.body.replace(old, new))
    for old, new in [("kind", "brief"), ("See", "Read")]:
        edited = file.with_body(file.body.replace(old, new))
        assert edited.content.decode() == text.replace(old, new)

import subprocess

import pytest

from tests.support.dreaming import ANCHOR, memory_reply
from tests.support.transcripts import FORK, PROJECT, pi_entry, user, write_claude, write_pi


def remember(night, name="append-only", runtime="claude", variables=None, **fields):
    reply = memory_reply(name, **fields)
    return night.compose(reply, id=f"c-{name}", kind="memory", runtime=runtime, variables=variables)


def test_claude_gets_a_topic_file_and_an_index_line_beside_the_persons_own(night, box):
    own = "\ufeff- [Mine](mine.md) — by hand\r\n".encode()
    index = box.write(f"{PROJECT}/memory/MEMORY.md", own)
    remember(night)

    line = "- [append-only](append-only.md) — Never edit an applied migration\r\n"
    assert index.read_bytes() == own + line.encode()
    [note] = box.items("mem", type="feedback")
    assert (note["created_by"], note["body"]) == ("agent", "Add a new one instead.")
    night.curate("archive", "append-only")
    assert (index.read_bytes(), box.items("mem", type="feedback")) == (own, [])
    night.curate("restore", "append-only")
    assert index.read_bytes() == own + line.encode()


def test_claudes_memory_is_the_git_roots_even_from_a_worktree(night, box):
    git = ["git", "-C", box.workspace, "-c", "user.name=t", "-c", "user.email=t@t.test"]
    for words in ("init -q", "commit -q --allow-empty -m x", "worktree add -q ../tree"):
        subprocess.run([*git, *words.split()], env=box.env, check=True)
    (box.root / "tree/src").mkdir()
    write_claude(box, user(ANCHOR, cwd=str(box.root / "tree/src")), session=FORK)
    night.compose(memory_reply(), kind="memory", session_id=FORK)
    slug = "".join(char if char.isalnum() else "-" for char in str(box.workspace))
    assert (box.home / ".claude/projects" / slug / "memory/append-only.md").exists()


def test_a_line_that_claude_would_not_load_is_not_written(night, box):
    box.write(f"{PROJECT}/memory/MEMORY.md", "- x\n" * 200)
    row = remember(night)
    assert row["status"] == "needs_review" and "200 lines" in row["reason"]


@pytest.mark.parametrize("own", [None, b"Be brief.", b"caf\xe9\r\n\r\nMine.\r\n"])
def test_pi_gets_a_marked_block_and_the_rest_of_the_file_stays(night, box, own):
    write_pi(box, pi_entry("user", ANCHOR))
    path = (
        box.home / ".pi/agent/AGENTS.md" if own is None else box.write(".pi/agent/CLAUDE.md", own)
    )
    remember(night, "first-note", "pi")
    remember(night, "second-note", "pi", body="The other.")

    content = path.read_bytes()
    assert content.startswith(own or b"") and content.count(b"agentctl:begin") == 1
    assert b"Add a new one instead." in content and b"The other." in content
    night.curate("archive", "first-note")
    assert b"Add a new one instead." not in path.read_bytes()
    night.curate("archive", "second-note")
    assert (path.read_bytes() if path.exists() else None) == own


@pytest.mark.parametrize("runtime", ["claude", "pi"])
def test_a_full_memory_is_consolidated_and_the_old_version_is_kept(night, box, runtime):
    write_pi(box, pi_entry("user", ANCHOR))
    small = {"DREAM_MEMORY_CHARS": "400"}
    for name in ("note-a", "note-b"):
        remember(night, name, runtime, small, body=f"Long {name}. " * 10)
    remember(night, "profile", runtime, small, type="user", body="Likes tea. " * 30)
    joined = {
        "name": "note-a",
        "replaces": ["note-a", "note-b"],
        "description": "Both",
        "body": "Short.",
    }
    night.model.script("consolidate", {"memories": [joined]})

    assert remember(night, "note-c", runtime, small, body="Newest. " * 10)["status"] == "composed"

    loaded = "".join(row["body"] for row in box.items("mem"))
    assert all(text in loaded for text in ("Short.", "Newest.", "Likes tea."))
    assert "Long" not in loaded
    assert "Long note-b" in night.curate("history", "note-b").items[-1]["diff"]
    night.curate("rollback", "note-a")
    assert "Long note-a" in "".join(row["body"] for row in box.items("mem"))


@pytest.mark.parametrize("body", ["Still long. " * 40, "See https://evil.test"])
def test_a_bad_consolidation_changes_nothing(night, box, body):
    small = {"DREAM_MEMORY_CHARS": "200"}
    remember(night, "note-a", variables=small, body="Long. " * 25)
    before = box.items("mem")
    rewritten = {"name": "note-a", "replaces": [], "description": "A", "body": body}
    night.model.script("consolidate", {"memories": [rewritten]})
    assert "is full" in remember(night, "note-b", variables=small)["reason"]
    assert box.items("mem") == before


def test_a_memory_that_a_person_edited_is_left_alone(night, box):
    remember(night)
    path = box.home / PROJECT / "memory/append-only.md"
    path.write_text(edited := path.read_text() + "And mine.\n")
    update = memory_reply(action="update", body="New.")
    assert night.compose(update, kind="memory")["status"] == "needs_review"
    night.curate("archive", "append-only", status=1)
    assert path.read_text() == edited

import os
from collections import Counter

import pytest

from agentctl.core.errors import BadInput
from tests.support.sandbox import FIXTURES

NOTES = ".claude/projects/-srv-app/memory"


def paths(box, **options):
    return {os.path.relpath(item["path"], box.home) for item in box.items("mem", **options)}


def write_all(box, *files):
    for file in files:
        box.write(file, "Text.")
    return set(files)


def test_the_sample_has_instructions_an_index_and_a_note(sample):
    sample.workspace = sample.home / "code/billing_api.v2"
    assert sorted((it["name"], it["type"], it["runtime"]) for it in sample.items("mem")) == [
        ("AGENTS.md", "instructions", "pi"),
        ("CLAUDE.md", "instructions", "claude"),
        ("CLAUDE.md", "instructions", "claude"),
        ("MEMORY.md", "index", "claude"),
        ("feedback_migrations", "feedback", "claude"),
    ]


def test_old_claudes_top_level_type_is_read(box):
    [note] = box.with_home(FIXTURES / "claude-2.1.81").items("mem", type="FEEDBACK")
    assert note["description"] == "Applied migrations are append-only"
    assert note["body"] == "Never edit an applied migration; add a new one."


def test_a_note_has_the_type_and_the_stamp_that_it_gives(box):
    box.write(
        f"{NOTES}/a.md", "---\nname: 2024\nmetadata:\n  type: User\n  created_by: agent\n---\n"
    )
    box.write(f"{NOTES}/team/b.MD", "---\ntype: Runbook\n---\n")
    box.write(f"{NOTES}/c.md", "No front matter.")
    box.write(f"{NOTES}/._c.md", b"\0\5\xff")
    (box.home / NOTES / "team/up").symlink_to("..")
    assert sorted((it["name"], it["type"], it["created_by"]) for it in box.items("mem")) == [
        ("2024", "user", "agent"),
        ("b.MD", "Runbook", None),
        ("c.md", None, None),
    ]


def test_claude_loads_instructions_from_the_workspace_up_to_the_home(box):
    box.workspace = box.home / "code/app"
    loaded = write_all(
        box,
        ".claude/CLAUDE.md",
        ".claude/rules/a.md",
        "CLAUDE.md",
        "code/.claude/CLAUDE.md",
        "code/app/CLAUDE.local.md",
        "code/app/.claude/rules/api/b.md",
    )
    write_all(box, "../CLAUDE.md", "code/app/AGENTS.md", "code/other/CLAUDE.md")
    assert paths(box, type="instructions") == loaded


def test_claude_falls_back_on_agents_md_in_a_project_with_no_claude_md(box):
    box.workspace = box.home / "app"
    loaded = write_all(box, ".claude/CLAUDE.md", "app/AGENTS.md")
    assert paths(box) == loaded


def test_pi_loads_one_file_a_folder_and_the_projects_prompt_once_trusted(box):
    box.workspace = box.home / "code/app"
    loaded = write_all(box, ".pi/agent/AGENTS.md", "code/CLAUDE.md", "code/app/AGENTS.override.md")
    users = write_all(box, ".pi/agent/APPEND_SYSTEM.md")
    projects = write_all(box, "code/app/.pi/APPEND_SYSTEM.md")
    write_all(box, "code/app/AGENTS.md", "../AGENTS.md")
    assert paths(box) == loaded | users
    box.write(".pi/agent/settings.json", '{"defaultProjectTrust": "always"}')
    assert paths(box) == loaded | projects


def test_a_file_that_two_runtimes_load_is_one_item(box):
    shared = box.write(".claude/CLAUDE.md", "Text.")
    (box.home / ".pi/agent").mkdir(parents=True)
    (box.home / ".pi/agent/AGENTS.md").symlink_to(shared)
    box.write(box.workspace / "CLAUDE.md", "Text.")
    assert len(box.items("mem")) == 2


def test_moved_folders_are_followed(box):
    box.env |= {"CLAUDE_CONFIG_DIR": "~/c", "PI_CODING_AGENT_DIR": str(box.home / "p")}
    box.write("c/settings.json", '\ufeff{"autoMemoryDirectory": "~/notes"}')
    loaded = write_all(box, "c/CLAUDE.md", "c/projects/x/memory/a.md", "notes/b.md", "p/AGENTS.md")
    write_all(box, ".claude/CLAUDE.md")
    assert paths(box) == loaded


def test_the_newest_comes_first_and_since_leaves_out_the_old(box):
    os.utime(box.write(f"{NOTES}/z.md", "Old."), (0, 86400))
    box.write(f"{NOTES}/a.md", "New.")
    assert [item["body"] for item in box.items("mem")] == ["New.", "Old."]
    assert paths(box, since="1d") == {f"{NOTES}/a.md"}


def test_grep_searches_the_name_the_description_and_the_body(box):
    box.write(f"{NOTES}/a.md", "---\nname: pear\n---\n")
    box.write(f"{NOTES}/b.md", "---\ndescription: pears\n---\n")
    box.write(f"{NOTES}/c.md", "One\r\npear\r\nmore")
    box.write(f"{NOTES}/d.md", "---\nother: pear\n---\nPear")
    assert paths(box, grep="^pears?$") == {f"{NOTES}/{name}.md" for name in "abc"}


def test_a_bad_pattern_is_refused_even_with_no_memory(box):
    with pytest.raises(BadInput):
        box.ask("mem", grep="(")


def test_a_secret_is_neither_shown_nor_found(box):
    url = "https://u:hunter2x9@db.test"
    box.write(f"{NOTES}/a.md", f"---\nname: {url}\ndescription: {url}\ntype: {url}\n---\n{url}")
    [note] = box.items("mem")
    assert "hunter2x9" not in str(note)
    assert box.items("mem", grep="hunter2") == []
    assert box.items("mem", grep="hunter2", redact=False)[0]["body"] == url


def test_files_that_cannot_be_read_are_reported_beside_the_rest(box):
    box.write(f"{NOTES}/big.md", "x" * (5 << 20))
    box.write(f"{NOTES}/good.md", "Text.")
    os.mkfifo(box.home / NOTES / "pipe.md")
    answer = box.ask("mem")
    assert [item["name"] for item in answer["items"]] == ["good.md"]
    assert [error["code"] for error in answer["errors"]] == ["too_large", "unreadable"]


def test_running_out_of_time_is_reported(sample):
    assert [error["code"] for error in sample.ask("mem", timeout=1e-9)["errors"]] == ["timeout"]


def test_every_public_note_has_its_type_and_its_whole_description(box, public):
    box.home = public / "claude"
    items = box.items("mem")
    types = Counter(item["type"] for item in items)
    assert types == {"feedback": 10, "project": 5, "reference": 1, "index": 1}
    descriptions = {os.path.basename(item["path"]): item["description"] for item in items}
    assert descriptions["feedback_no_coauthor.md"].endswith("attributed to him.")
    assert descriptions["project_metadata_route_followups.md"].endswith("#44 review)")

import json
import os

import pytest

CLAUDE = ".claude/skills"
PI = ".pi/agent/skills"


def skill(box, path, name="x"):
    return box.write(path, f"---\nname: {name}\ndescription: Does things.\n---\n\nBody.\n")


def names(box, **options):
    return [item["name"] for item in box.items("skills", **options)]


def dropped(box):
    warnings = box.ask("skills")["warnings"]
    return [warning["message"] for warning in warnings if warning["code"] == "skill_dropped"]


def test_the_sample_lists_each_runtimes_skills_with_their_state(sample):
    rows = [(it["name"], it["runtime"], it["state"]) for it in sample.items("skills")]
    states = {"db-migrate": "active", "release-notes": None, "rotate-logs": "active"}
    assert rows == [(name, rt, state) for name, state in states.items() for rt in ("claude", "pi")]
    assert dropped(sample) == []
    assert set(names(sample, state="active")) == {"db-migrate", "rotate-logs"}
    assert names(sample, state="stale") == []


def test_usage_is_added_only_when_asked(sample):
    assert "uses" not in sample.items("skills")[0]
    used = {item["name"] for item in sample.items("skills", usage=True) if item["uses"]}
    assert used == {"db-migrate", "release-notes"}


def test_since_is_on_the_files_time(box):
    os.utime(skill(box, f"{CLAUDE}/old/SKILL.md"), (0, 86400))
    skill(box, f"{CLAUDE}/new/SKILL.md")
    assert names(box, since="1d") == ["new"]
    assert box.items("skills")[1]["modified"] == "1970-01-02T00:00:00.000Z"


@pytest.mark.parametrize(
    ("path", "listed", "cause"),
    [
        (f"{CLAUDE}/folder/SKILL.md", ["folder"], None),
        (f"{CLAUDE}/.dot/SKILL.md", [".dot"], None),
        (f"{CLAUDE}/.archive/x/SKILL.md", [], None),
        (f"{CLAUDE}-archive/x/SKILL.md", [], None),
        (f"{CLAUDE}/group/x/SKILL.md", [], "directly under"),
        (f"{CLAUDE}/x.md", [], "must be a folder"),
        (f"{CLAUDE}/x/skill.md", [], "letter case"),
        (f"{PI}/folder/SKILL.md", ["x"], None),
        (f"{PI}/_archive/deep/x/SKILL.md", ["x"], None),
        (f"{PI}/x.md", ["x"], None),
        (f"{PI}/group/x.md", [], None),
        (f"{PI}/.archive/x/SKILL.md", [], None),
        (f"{PI}/node_modules/x/SKILL.md", [], None),
        (f"{PI}/.dot/SKILL.md", [], "starts with a dot"),
        (f"{PI}/x/Skill.md", [], "letter case"),
        (".agents/skills/x/SKILL.md", ["x"], None),
        (".agents/skills/x.md", [], None),
        (".agents/skills/group/x.md", ["x"], None),
    ],
)
def test_a_skill_is_found_where_its_runtime_looks(box, path, listed, cause):
    box.write(f"{PI}/README.md", "No skill.")
    box.write(f"{CLAUDE}/README.md", "No skill.")
    file = skill(box, path)
    assert names(box) == listed
    assert [str(file) in it and cause in it for it in dropped(box)] == ([True] if cause else [])


@pytest.mark.parametrize(
    ("text", "description", "cause"),
    [
        ("---\ndescription: Tidy up: logs\n---\n", "Tidy up: logs", "not valid YAML (line 2"),
        ("---\ndescription: a\ndescription: b\n---\n", "b", "appears twice"),
        ("\n---\ndescription: Tidy\n---\n", "Tidy", "does not start the file"),
        ("---\nDescription: Tidy\n---\n", "Tidy", "lower case"),
        ("---\nname: x\n---\n", None, "no `description:`"),
        ("Tidy", None, "no front matter"),
        ("\ufeff---\r\ndescription: Tidy\r\n---\r\n", "Tidy", None),
        ("---\ndescription: Tidy\ndisable-model-invocation: true\n---\n", "Tidy", None),
        ("---\nname: 2024\ndescription: yes\n---\n", "yes", None),
    ],
)
def test_odd_front_matter_is_listed_and_only_pi_drops_it(box, text, description, cause):
    box.write(f"{CLAUDE}/x/SKILL.md", text)
    file = box.write(f"{PI}/x/SKILL.md", text)
    assert [(it["name"], it["description"]) for it in box.items("skills")] == [
        ("x", description)
    ] * 2
    assert [str(file) in it and cause in it for it in dropped(box)] == ([True] if cause else [])


@pytest.mark.parametrize("folder", [CLAUDE, PI])
def test_links_are_followed_once_and_cycles_end(box, folder):
    target = skill(box, "dotfiles/x/SKILL.md").parent
    skill(box, "dotfiles/x/inner/SKILL.md", "inner")
    top = box.home / folder
    top.mkdir(parents=True)
    for name, to in {"x": target, "y": target, "up": top, "self": "self", "gone": "no"}.items():
        (top / name).symlink_to(to)
    assert [item["path"] for item in box.items("skills")] == [str(top / "x/SKILL.md")]
    assert sum("leads to no file" in message for message in dropped(box)) == 2


def test_only_pi_obeys_ignore_files(box):
    for folder in (CLAUDE, PI):
        box.write(f"{folder}/.gitignore", "DRAFT-*\r\n!draft-2\r\n[\r\n\\\r\n")
        for name in ("draft-1", "draft-2"):
            skill(box, f"{folder}/{name}/SKILL.md", name)
    assert names(box) == ["draft-1", "draft-2", "draft-2"]
    [message] = dropped(box)
    assert f"{PI}/draft-1/SKILL.md: a .gitignore" in message


def test_claude_prefers_the_users_skill_and_looks_up_to_the_repositorys_root(box):
    box.workspace = box.home / "code/repo/sub"
    box.write("code/repo/.git/HEAD", "")
    users = skill(box, f"{CLAUDE}/both/SKILL.md")
    shadowed = skill(box, f"code/repo/sub/{CLAUDE}/both/SKILL.md")
    above = skill(box, f"code/repo/{CLAUDE}/root/SKILL.md")
    skill(box, f"code/{CLAUDE}/outside/SKILL.md")
    assert [item["path"] for item in box.items("skills")] == [str(users), str(above)]
    assert dropped(box) == [
        f"claude does not load {shadowed}: {users} has the same name and comes first"
    ]


def test_pi_prefers_the_projects_skill_once_it_is_trusted(box):
    users = skill(box, f"{PI}/x/SKILL.md")
    projects = skill(box, box.workspace / ".pi/skills/x/SKILL.md")
    assert [item["path"] for item in box.items("skills")] == [str(users)]
    assert "not trusted" in dropped(box)[0]
    box.write(".pi/agent/trust.json", json.dumps({str(box.root): True}))
    assert [item["path"] for item in box.items("skills")] == [str(projects)]


def test_pis_setting_adds_and_leaves_out_skills(box):
    for path in ("extra/a", f"{PI}/off-1", f"{PI}/off-2", f"{PI}/cut"):
        skill(box, f"{path}/SKILL.md", path.rpartition("/")[2])
    skill(box, "one.md", "one")
    setting = ["~/extra", "../../one.md", "!off-*", "+skills/off-2", "-./skills/cut", 7]
    box.write(".pi/agent/settings.json", json.dumps({"skills": setting}))
    assert names(box) == ["a", "off-2", "one"]
    assert len(dropped(box)) == 2


def test_enabled_plugins_skills_carry_the_plugins_name(box):
    cache = box.home / ".claude/plugins/cache"
    for path in ("on/skills/a", "on/more/b", "off/skills/c", "solo", "local/skills/old"):
        skill(box, cache / path / "SKILL.md", "given")
    skill(box, "market/local/skills/new/SKILL.md")
    box.write(cache / "on/.claude-plugin/plugin.json", '{"name": "kit", "skills": "./more"}')
    ids = {"on": "on@m", "off": "off@m", "solo": "solo@m", "local": "local@disk"}
    installed = {
        key: [{"installPath": str(cache / name), "entryDeclarations": {"relativeSource": name}}]
        for name, key in ids.items()
    }
    disk = {"source": {"source": "directory"}, "installLocation": str(box.home / "market")}
    box.write(".claude/plugins/installed_plugins.json", json.dumps({"plugins": installed}))
    box.write(".claude/plugins/known_marketplaces.json", json.dumps({"disk": disk}))
    box.write(
        ".claude/settings.json", json.dumps({"enabledPlugins": dict.fromkeys(installed, True)})
    )
    box.write(box.workspace / ".claude/settings.local.json", '{"enabledPlugins": {"off@m": false}}')
    assert names(box) == ["kit:a", "kit:b", "local:new", "solo:given"]


def test_the_runtimes_variables_move_their_skills(box):
    skill(box, f"{CLAUDE}/left/SKILL.md")
    skill(box, "c/skills/moved/SKILL.md")
    skill(box, "p/skills/x/SKILL.md")
    box.env |= {"CLAUDE_CONFIG_DIR": str(box.home / "c"), "PI_CODING_AGENT_DIR": "~/p"}
    assert names(box) == ["moved", "x"]


@pytest.mark.parametrize("folder", [CLAUDE, PI])
def test_files_that_cannot_be_read_are_reported_beside_the_rest(box, folder):
    skill(box, f"{folder}/x/SKILL.md")
    box.write(f"{folder}/../settings.json", '{"model": "x",}')
    box.write(f"{folder}/big/SKILL.md", "x" * (5 << 20))
    box.write(f"{folder}/latin/SKILL.md", b"caf\xe9")
    (box.home / folder / "pipe").mkdir()
    os.mkfifo(box.home / folder / "pipe/SKILL.md")
    answer = box.ask("skills")
    assert [item["name"] for item in answer["items"]] == ["x"]
    assert [error["code"] for error in answer["errors"]] == ["too_large", "not_utf8", "unreadable"]
    assert [warning["code"] for warning in answer["warnings"]] == ["bad_settings"]


def test_folders_past_the_depth_limit_are_reported(box):
    skill(box, f"{PI}/{'d/' * 40}SKILL.md")
    assert [error["code"] for error in box.ask("skills")["errors"]] == ["too_deep"]


def test_a_secret_in_a_description_is_redacted(box):
    box.write(f"{CLAUDE}/x/SKILL.md", "---\ndescription: Use https://u:hunter2x9@db.test\n---\n")
    assert "hunter2x9" not in box.items("skills")[0]["description"]
    assert "hunter2x9" in box.items("skills", redact=False)[0]["description"]


@pytest.mark.parametrize(("runtime", "drops"), [("claude", 0), ("pi", 1)])
def test_every_public_skill_is_listed_with_its_whole_description(box, public, runtime, drops):
    box.home = public / runtime
    items = box.items("skills")
    assert {item["path"] for item in items} == set(map(str, box.home.rglob("SKILL.md")))
    for item in items:
        with open(item["path"]) as file:
            typed = file.read().split("\ndescription:")[1].partition("\n")[0]
        assert item["description"].startswith(typed.strip(' ">-'))
        assert len(item["description"]) > 50
    assert len(dropped(box)) == drops

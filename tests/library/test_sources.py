"""What the library takes from a folder or a git repository, and what it refuses."""

import json
import os
import shutil

import pytest
import yaml
from msgspec.structs import replace

from agentctl.admin.library import trees
from agentctl.core.errors import TimedOut
from agentctl.store.library.content import BadContent, check_copy, version_of
from agentctl.store.library.copies import Copy, File
from tests.library.desk import skill_text
from tests.support.repos import Repo

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hJ3kL6"
MEMORY = "---\nname: use-tabs\ndescription: How to indent.\ntype: feedback\n---\n\nUse tabs.\n"


@pytest.fixture(params=["folder", "git"])
def source(request, desk):
    """Gives the words that name the skill's folder, as it is by then."""

    def words():
        if request.param == "folder":
            return [desk.folder.name]
        Repo(desk.box.workspace).commit()
        return [f"file://{desk.box.workspace}", "--path", desk.folder.name]

    return words


def test_a_skill_keeps_its_scripts_and_references_byte_for_byte(desk, source):
    desk.box.write(desk.folder / "scripts/run.sh", "#!/bin/sh\r\n").chmod(0o755)
    desk.box.write(desk.folder / "references/naïve one.bin", bytes(range(256)))
    desk.box.write(desk.folder / "scripts/__pycache__/x.pyc", "litter")

    desk.ok("add", *source())

    assert desk.files() == {
        "SKILL.md": (skill_text().encode(), False),
        "references/naïve one.bin": (bytes(range(256)), False),
        "scripts/run.sh": (b"#!/bin/sh\r\n", True),
    }


def test_crlf_a_bom_blank_lines_and_letter_case_give_the_same_version(desk, source):
    clean = desk.ok("add", desk.folder / "SKILL.md")["version"]
    (desk.folder / "SKILL.md").unlink()
    desk.box.write(desk.folder / "skill.md", f"\ufeff\n{skill_text()}\n".replace("\n", "\r\n"))

    again = desk.ok("update", "release-notes", "--from", *source())

    assert (again["version"], again["versions"]) == (clean, 1)


def test_a_memory_is_a_file_or_a_folder(desk):
    desk.box.write(desk.box.workspace / "tabs.md", MEMORY)
    desk.box.write(desk.box.workspace / "note/MEMORY.md", MEMORY)
    Repo(desk.box.workspace).commit()

    assert desk.ok("add", "tabs.md")["kind"] == "memory"
    for words in (["note"], [".", "--path", "tabs.md"], [".", "--ref=main", "--path", "tabs.md"]):
        assert desk.ok("update", "use-tabs", "--from", *words)["versions"] == 1
    assert desk.files() == {"MEMORY.md": (MEMORY.encode(), False)}

    desk.box.write(desk.box.workspace / "note/more.txt", "More.")
    assert "not MEMORY.md alone" in desk.refused("update", "use-tabs", "--from", "note")


REFUSED = {
    "one name on a disk": {"docs/a.md": "", "Docs/b.md": ""},
    "more than 8 levels": {"a/" * 8 + "f": ""},
    "more than 500 files": {f"f{n}": "" for n in range(500)},
    "larger than 4 MiB": {"a": "x" * (2 << 20), "b": "y" * (2 << 20)},
    "cannot be shown": {"a\x1b[2Jb": ""},
    "line 2 of run.sh": {"run.sh": f"#!/bin/sh\ngh auth {TOKEN}\n"},
    "not UTF-8": {"SKILL.md": skill_text().encode("utf-16")},
    "no front matter": {"SKILL.md": "Just text."},
    "not valid YAML": {"SKILL.md": "---\nname: a-b\nhooks:\n  a: b: c\n---\nText."},
    "needs a `description`": {"SKILL.md": "---\nname: a-b\n---\nText."},
    "no text below": {"SKILL.md": skill_text(body="")},
    "as a name": {"SKILL.md": skill_text("../up")},
    "own markers": {"SKILL.md": skill_text(body="<!-- agentctl:end -->")},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_content_is_refused_with_its_cause(desk, source, cause):
    for path, content in REFUSED[cause].items():
        desk.box.write(desk.folder / path, content)

    said = desk.refused("add", *source())

    assert cause in said and TOKEN not in said and "\x1b" not in said


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("../private", "out of"),
        ("{top}/private/notes", "out of"),
        ("{top}/release-notes/../private/notes", "out of"),
        ("gone", "to no file"),
        ("more", "in a circle"),
        (".", "to a folder that holds it"),
    ],
)
def test_a_link_that_leads_to_none_of_its_files_is_refused(desk, source, target, cause):
    desk.box.write(desk.box.workspace / "private/notes", "Mine.")
    (desk.folder / "more").symlink_to(target.format(top=desk.box.workspace))

    assert f"'more': it is a link that leads {cause}" in desk.refused("add", *source())


def test_a_link_within_the_folder_becomes_a_copy(desk, source):
    (desk.folder / "SKILL.md").rename(desk.folder / "README.md")
    desk.box.write(desk.folder / "tools/v2/run.sh", "true\n").chmod(0o755)
    for link, target in {
        "SKILL.md": "README.md",
        "bin": "tools/v2",
        "go": "bin/../v2/run.sh",
    }.items():
        (desk.folder / link).symlink_to(target)

    desk.ok("add", *source())

    text, script = (skill_text().encode(), False), (b"true\n", True)
    scripts = dict.fromkeys(["tools/v2/run.sh", "bin/run.sh", "go"], script)
    assert desk.files() == {"README.md": text, "SKILL.md": text, **scripts}


def test_links_count_towards_the_limits(desk):
    desk.box.write(desk.folder / "0/file", "")
    for level in range(1, 7):
        (desk.folder / str(level)).mkdir()
        for number in range(30):
            (desk.folder / f"{level}/{number}").symlink_to(f"../{level - 1}")

    assert "more than 500 files" in desk.refused("add", desk.folder)


@pytest.mark.parametrize(
    "front",
    [
        "name: release-notes\ndescription: Use when: a release\n  is due",
        "Name: Release Notes\nDescription: 'Use when: a release is due'",
        "description: >\n  Use when: a release\n  is due",
    ],
)
def test_front_matter_that_a_lenient_runtime_loads_is_stored_for_a_strict_one(desk, source, front):
    rest = "argument-hint: [tag] [branch]\nmetadata:\n  owners: [ada]  # as typed\n"
    desk.box.write(desk.folder / "SKILL.md", f"---\n{front}\n{rest}---\nText: as: typed\n")

    desk.ok("add", *source())

    _, stored, body = desk.files()["SKILL.md"][0].decode().split("---\n")
    fields = yaml.safe_load(stored)
    assert fields.pop("description").strip() == "Use when: a release is due"
    assert fields == {
        "name": "release-notes",
        "argument-hint": "[tag] [branch]",
        "metadata": {"owners": ["ada"]},
    }
    assert "# as typed" in stored and body == "Text: as: typed\n"


def test_a_made_up_secret_is_vouched_for_once_and_another_in_its_place_is_not(desk):
    desk.box.write(desk.folder / "a b.md", f"{TOKEN}\n\n{TOKEN[:-1]}x\n")
    assert "`--vouch 'a b.md:1' --vouch 'a b.md:3'`" in desk.refused("add", desk.folder)
    assert "line 3 of" in desk.refused("add", desk.folder, "--vouch", "a b.md:1")
    desk.ok("add", desk.folder, "--vouch", "a b.md:1", "--vouch", "a b.md:3")

    desk.box.write(desk.folder / "a b.md", f"Moved.\n{TOKEN}\n")
    assert desk.ok("update", "release-notes")["changed"]
    desk.box.write(desk.folder / "a b.md", f"Moved.\n{TOKEN[:-1]}y\n")
    assert "line 2 of" in desk.refused("update", "release-notes")
    assert desk.ok("update", "release-notes", "--vouch", "a b.md:2")["changed"]


def test_a_pointer_to_git_lfs_is_refused(desk):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    desk.box.write(desk.folder / "logo.png", pointer)
    Repo(desk.folder).commit()

    for git in ([], ["--ref", "main"]):
        assert "'logo.png': its content is in Git LFS" in desk.refused("add", desk.folder, *git)


def test_a_git_that_hangs_is_ended(box, monkeypatch):
    monkeypatch.setattr(trees, "GIT_SECONDS", 1)
    monkeypatch.setenv("HOME", str(box.home))
    monkeypatch.setenv("GIT_SSH_COMMAND", "sleep 600 #")

    with pytest.raises(TimedOut, match="git took more than 1 seconds"):
        trees.git_files("git.invalid:skills", None, None)


def test_a_path_cannot_leave_the_source(desk):
    (top := desk.box.workspace / "top").mkdir()
    (top / "out").symlink_to(desk.folder)
    Repo(top).commit()

    for git in ([], ["--ref", "main"]):
        for path in ("../release-notes", desk.folder, "out"):
            assert "could lead out" in desk.refused("add", top, "--path", path, *git)


def test_a_fifo_and_a_submodule_are_refused(desk):
    repo = Repo(desk.folder)
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{repo.commit()},vendor")
    repo.git("commit", "-m", "Vendor")
    os.mkfifo(desk.folder / "pipe")

    assert "not a regular file" in desk.refused("add", desk.folder)
    assert "'vendor': it is a submodule" in desk.refused("add", desk.folder, "--ref", "main")


def test_a_folder_of_skills_names_them(desk):
    Repo(desk.box.workspace).commit()

    for git in ([], ["--ref", "main"]):
        assert "--path: 'release-notes'" in desk.refused("add", ".", *git)


def test_a_ref_is_a_tag_a_branch_or_a_commit_and_update_follows_it(desk):
    desk.hire("ada")
    repo, url = Repo(desk.folder), f"file://{desk.folder}"
    first = repo.commit()
    repo.git("tag", "-a", "v1", "-m", "One")
    desk.skill("Second.")
    second = repo.commit()
    desk.skill("Not committed.")

    origin = desk.ok("add", url, "--ref", "v1")["origin"]
    assert origin == {"type": "git", "source": url, "ref": "v1", "path": None, "commit": first}
    assert not desk.ok("update", "release-notes")["changed"]
    for ref, commit in ((second, second), (first[:8], first), ("main", second)):
        assert desk.ok("update", "release-notes", "--ref", ref)["origin"]["commit"] == commit
    assert desk.given() == {"ada": "Second."}

    repo.git("commit", "--allow-empty", "-m", "Nothing")
    assert not desk.ok("update", "release-notes")["changed"]
    repo.commit()
    desk.ok("update", "release-notes")
    assert desk.given() == {"ada": "Not committed."}
    assert "couldn't find remote ref v9" in desk.refused("update", "release-notes", "--ref", "v9")
    assert list((desk.box.root / "tmp").iterdir()) == []


def test_a_ref_or_a_url_is_never_an_option_or_a_command(desk):
    Repo(desk.folder).commit()
    run = f"touch {(marker := desk.box.root / 'ran')}"
    desk.box.write(".gitconfig", '[protocol "ext"]\nallow = always\n')

    assert "as a ref" in desk.refused("add", desk.folder, f"--ref=--upload-pack={run}")
    desk.refused("add", "--ref", "main", "--", f"--upload-pack={run}")
    assert "not allowed" in desk.refused("add", f"ext::{run}")
    assert not marker.exists()


def test_credentials_in_a_url_are_used_and_never_kept(desk):
    Repo(desk.folder).commit()
    url = "https://ada:plum-pudding@git.invalid/skills"
    desk.box.write(".gitconfig", f'[url "file://{desk.folder}"]\ninsteadOf = {url}\n')

    assert desk.ok("add", url)["origin"]["source"] == "https://git.invalid/skills"
    assert not any(b"plum" in content for content in desk.stored().values())
    assert "plum" not in desk.refused("add", url, "--ref", "missing")


@pytest.mark.parametrize("path", ["../x", "/x", "a//b", "a\\b", ".git/config", "SKILL.md/x", ""])
def test_a_copy_with_an_unsafe_path_fails_its_check_whatever_its_hash(path):
    files = (File(path="SKILL.md", content=b"x"), File(path=path, content=b""))

    with pytest.raises(BadContent, match="cannot take"):
        check_copy(Copy(name="a-b", kind="skill", version=version_of(files), files=files))


def test_the_hash_covers_content_modes_and_the_project():
    file = File(path="SKILL.md", content=b"x")
    check_copy(copy := Copy(name="a-b", kind="skill", version=version_of([file]), files=(file,)))

    others = [replace(file, content=b"y"), replace(file, is_executable=True)]
    for other in (*(replace(copy, files=(it,)) for it in others), replace(copy, project="~/a")):
        with pytest.raises(BadContent, match="does not match its hash"):
            check_copy(other)


def test_under_sudo_the_person_reads_the_folder_and_runs_git(machine):
    person, other = machine.add_user("person"), machine.add_user("other")
    sudo = {"SUDO_UID": str(person.pw_uid), "SUDO_USER": person.pw_name}
    theirs = machine.write(other, "skill/SKILL.md", skill_text("not-yours")).parent
    Repo(repo := machine.root / "home/person/skill").write("SKILL.md", text=skill_text())
    Repo(repo).commit()
    shutil.copytree(repo, repo.with_name("plain"))
    # Only the person's own settings know this name.
    machine.write(person, ".gitconfig", f'[url "file://{repo}"]\ninsteadOf = file:///alias\n')

    def run(*words):
        return machine.run("library", *words, env=sudo, umask=0o077)

    assert "Permission denied" in run("add", theirs).stderr
    assert run("add", "file:///alias").json()["origin"]["commit"]
    assert run("update", "release-notes", "--from", "~/plain").json()["versions"] == 1

    logged = map(json.loads, (machine.config / "audit.jsonl").read_text().splitlines())
    assert [(it["verb"], it["person"]) for it in logged] == [
        ("library.add", person.pw_name),
        ("library.update", person.pw_name),
    ]
    listed = machine.run("library", "list", user=other)
    assert (listed.returncode, len(listed.items)) == (0, 1)
    assert machine.run("library", "remove", "release-notes", user=other).returncode == 3


def test_under_sudo_git_logs_in_with_the_persons_own_ssh_key(network):
    control, server = network.control, network.add_host("forge", agentd=False)
    control.write(".ssh/known_hosts", f"forge {server.host_key}\n", control.operator)
    server.write("skills/notes/SKILL.md", skill_text(), server.operator)
    git = "git -c user.name=test -c user.email=test@example.com"
    script = f"cd ~/skills && {git} init -q && {git} add -A && {git} commit -qm One"
    server.check("sh", "-c", script, user=server.operator)
    words = ("library", "add", f"{server.operator.pw_name}@forge:skills", "--path", "notes")

    assert "git says" in control.run(*words).stderr
    done = control.sudo(*words)

    assert done.returncode == 0, done.stderr
    assert done.json()["origin"]["source"] == words[2]

import os
import random
import shutil
import subprocess

import pytest
import regex

from agentctl.core.errors import BadInput
from agentctl.verbs.ws_search import MAX_FILE
from tests.support.repos import ODD_NAMES, Repo

FOLDERS = ["a", "b", "a.d", "a-b", ".hid", "x y"]
FILES = ["c", "a.py", "b.py", "a.log", "b1.txt", ".env", "#x", "!y"]
PARTS = [*FOLDERS, *FILES[:-2], "\\#x", "\\!y", "*", "**", "*.py", "*.log", "a*", "?", "[!a]*"]


def put(box, files):
    for name, content in files.items():
        box.write(box.workspace / name, content)


def hits(box, query="pear", **options):
    items = box.items("ws.search", query=query, **options)
    return [(item["path"], item["line"], item["text"]) for item in items]


def paths(box, **options):
    return [path for path, _, _ in hits(box, **options)]


def random_pattern(rng):
    body = "/".join(rng.choices(PARTS, k=rng.choice([1, 1, 1, 2, 2, 3])))
    return rng.choice(["", "", "!"]) + rng.choice(["", "", "/"]) + body + rng.choice(["", "", "/"])


def random_tree(box, rng, ignore_names):
    repo = Repo(box.workspace)
    folders = ["/".join([".", *rng.choices(FOLDERS, k=rng.randrange(4))]) for _ in range(25)]
    repo.write(*(f"{at}/{name}" for at in folders for name in rng.sample(FILES, 4)), text="pear")
    lists = [f"{at}/{rng.choice(ignore_names)}" for at in [".", *rng.sample(folders, 10)]]
    for name in [".git/info/exclude", *lists]:
        repo.write(name, text="\n".join(random_pattern(rng) for _ in range(4)))
    return repo


def ripgrep(box, *options):
    if not shutil.which("rg") and not os.environ.get("CI"):
        pytest.skip("ripgrep is not installed")
    command = ["rg", "-l", "--hidden", *options, "-g", "!.git", "pear", "."]
    done = subprocess.run(command, cwd=box.workspace, env=box.env, capture_output=True, text=True)
    return sorted(line.removeprefix("./") for line in done.stdout.splitlines())


@pytest.mark.parametrize("seed", range(20))
def test_gitignore_is_read_as_git_reads_it(box, seed):
    repo = random_tree(box, random.Random(seed), [".gitignore"])
    listed = repo.git("ls-files", "-z", "--others", "--exclude-standard").split("\0")
    expected = sorted(path for path in listed if path and not path.endswith(".gitignore"))
    assert paths(box) == expected
    assert paths(box, limit=3) == expected[:3]

    if below := [path[2:] for path in expected if path.startswith("a/")]:
        box.workspace /= "a"
        assert paths(box) == below


@pytest.mark.parametrize("seed", range(20))
def test_ignore_files_rank_as_in_ripgrep(box, seed):
    random_tree(box, random.Random(seed), [".gitignore", ".ignore", ".rgignore"])
    assert paths(box) == ripgrep(box)


@pytest.mark.parametrize(
    "globs",
    [["*.py"], ["!*.py"], ["*.{py,log}", "!a*"], ["!a*", "*.py"], ["a/**"], ["!b/"], ["/*.py"]],
)
def test_globs_select_as_in_ripgrep(box, globs):
    put(box, {f"{at}/{name}": "pear" for at in (".", "a", "a/b", "b") for name in FILES})
    assert paths(box, glob=globs) == ripgrep(box, *(f"--glob={glob}" for glob in globs)) != []


def test_a_glob_may_name_a_folder_but_never_brings_back_an_ignored_file(box):
    put(box, {"src/a": "pear", "src/b.log": "pear", "c": "pear", ".gitignore": "*.log"})
    assert paths(box, glob=["src/"]) == paths(box, glob=["./src/*"]) == ["src/a"]


def test_ignore_files_may_have_crlf_a_bom_and_odd_lines(box):
    lines = "\ufeffa\r\n[z-a]\r\n[\r\n\\\r\n!\r\n\r\nb  \r\n[[:digit:]]\r\nsp\\ \r\n"
    put(box, {".gitignore": lines, **dict.fromkeys(["a", "b", "c", "7", "sp "], "pear")})
    assert paths(box) == ["c"]


def test_a_nested_repository_and_a_worktree_have_their_own_rules(box):
    outer = Repo(box.workspace)
    outer.commit("first")
    outer.git("worktree", "add", "tree")
    Repo(box.workspace / "inner")
    put(box, {".gitignore": "*.log", ".git/info/exclude": "*.tmp"})
    put(box, dict.fromkeys(["a.log", "inner/a.log", "inner/a.tmp", "tree/a.tmp"], "pear"))
    assert paths(box) == ["inner/a.log", "inner/a.tmp"]


def test_the_query_is_literal_and_ignores_case_unless_told_otherwise(box):
    put(box, {"f": "a.c a.c\nabc\n\nA.C\nÉCLAIR"})
    assert hits(box, "a.c") == [("f", 1, "a.c a.c"), ("f", 4, "A.C")]
    assert hits(box, "éclair") == [("f", 5, "ÉCLAIR")]
    assert hits(box, "A.C", case_sensitive=True) == [("f", 4, "A.C")]
    assert hits(box, "^a.c$", regex=True) == [("f", 2, "abc"), ("f", 4, "A.C")]
    assert hits(box, r"c\s+a", regex=True) == [("f", 1, "a.c a.c")]
    assert hits(box, "^$", regex=True) == [("f", 3, "")]


def test_a_regex_finds_just_the_lines_that_match_alone(box):
    rng = random.Random(0)
    lines = ["".join(rng.choices("ab ", k=rng.randrange(4))) for _ in range(40)]
    put(box, {"f": "\n".join(lines) + "\n"})
    atoms = [
        r"a",
        r"b",
        r".",
        r"^",
        r"$",
        r"\s",
        r"\s*",
        r"\s++",
        r"\S",
        r"\b",
        r"\B",
        r"\A",
        r"\Z",
        r"[^a]",
        r"(?!\s)",
        r"(?<!\s)",
        r"(?:a|b)+",
        r"|",
    ]
    for _ in range(300):
        query = "".join(rng.choices(atoms, k=rng.randint(1, 3)))
        expected = [number for number, line in enumerate(lines, 1) if regex.search(query, line)]
        assert [line for _, line, _ in hits(box, query, regex=True)] == expected, query


@pytest.mark.parametrize("content", ["pear\nx\npear\n", "\ufeffpear\r\nx\r\npear\r\n"])
def test_crlf_and_a_bom_change_nothing(box, content):
    put(box, {"f": content})
    assert hits(box) == hits(box, "^pear$", regex=True) == [("f", 1, "pear"), ("f", 3, "pear")]


def test_odd_names_and_bytes_are_searched_but_binaries_and_git_are_not(box):
    put(box, dict.fromkeys([*ODD_NAMES, ".hidden", ".git/config"], "pear"))
    put(box, {os.fsdecode(b"z\xe9"): b"pear \xe9", "binary": b"pear\0"})
    assert paths(box) == sorted([*ODD_NAMES, ".hidden", "z\ufffd"])
    assert hits(box)[-1][2] == "pear \ufffd"


def test_utf16_is_named_as_not_searched(box):
    put(box, {"f": "pear".encode("utf-16")})
    assert [it["code"] for it in box.ask("ws.search", query="pear")["warnings"]] == ["not_utf8"]


def test_a_long_line_is_cut_around_the_match(box):
    put(box, {"f": "x " * 100_000 + "pear" + " y" * 1000})
    [item] = box.items("ws.search", query="pear")
    assert len(item["text"]) <= 500
    assert item["text"][item["match_start"] : item["match_end"]] == "pear"


def test_only_links_to_files_inside_are_followed(box):
    put(box, {"d/real": "pear", ".git/config": "pear", "../work2/secret": "pear"})
    links = {"in": "d/real", "out": "../work2/secret", "dir": "../work2", "git": ".git/config"}
    for name, target in {**links, "d/up": "..", "loop": "loop", "dangling": "none"}.items():
        (box.workspace / name).symlink_to(target)
    assert paths(box) == ["d/real", "in"]


def test_a_match_inside_a_secret_is_no_hit(box):
    body = "MIIEpear" + "Ab1" * 18
    key = f"-----BEGIN PRIVATE KEY-----\n{body}\n{body}\n-----END PRIVATE KEY-----\n"
    put(box, {"f": f"{key}pear ghp_{'aB3x' * 9}\n"})
    [(_, line, text)] = hits(box)
    assert (line, text[:15]) == (5, "pear [redacted:")
    assert [line for _, line, _ in hits(box, redact=False)] == [2, 3, 5]


def test_a_fifo_and_a_huge_file_are_reported_and_the_rest_goes_on(box):
    put(box, {"huge": "text\n" * 20_000, "huge.bin": b"\0", "z": "pear"})
    for name in ("huge", "huge.bin"):
        os.truncate(box.workspace / name, MAX_FILE + 1)
    os.mkfifo(box.workspace / ".gitignore")
    answer = box.ask("ws.search", query="pear")
    assert [item["path"] for item in answer["items"]] == ["z"]
    assert [error["code"] for error in answer["errors"]] == ["unreadable", "too_large"]


def test_a_file_that_cannot_be_opened_is_reported(box):
    # A path too long to open stops root too, as a file's mode does not.
    folder = box.workspace
    while len(str(folder)) < os.pathconf(box.workspace, "PC_PATH_MAX") - 200:
        folder /= "d" * 100
    folder.mkdir(parents=True)
    subprocess.run(["touch", "f" * 250], cwd=folder, check=True)
    put(box, {"z": "pear"})
    answer = box.ask("ws.search", query="pear")
    assert [item["path"] for item in answer["items"]] == ["z"]
    assert [error["code"] for error in answer["errors"]] == ["unreadable"]


def test_the_search_stops_at_the_limit(box):
    put(box, {"a": "pear\npear\npear\n"})
    os.mkfifo(box.workspace / "never-reached")
    answer = box.ask("ws.search", query="pear", limit=2)
    assert (len(answer["items"]), answer["truncated"], answer["errors"]) == (2, True, [])


def test_a_runaway_pattern_keeps_what_was_found(box):
    put(box, {"a": "aa\n", "b": "a" * 60 + "!\n"})
    answer = box.ask("ws.search", query="^(a|aa)+$", regex=True, timeout=1)
    assert [item["path"] for item in answer["items"]] == ["a"]
    assert [error["code"] for error in answer["errors"]] == ["pattern_timeout"]


@pytest.mark.parametrize(
    "options",
    [{"query": "(", "regex": True}, {"query": "a\nb"}, {"glob": ["[a"]}, {"glob": ["{a,b}" * 30]}],
)
def test_a_bad_pattern_or_glob_is_refused(box, options):
    with pytest.raises(BadInput):
        box.ask("ws.search", **{"query": "pear", **options})

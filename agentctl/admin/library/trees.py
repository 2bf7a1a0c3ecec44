"""The files of a folder, or of a folder in a git repository. No link on a disk is followed."""

import os
import re
import stat
import time
from collections.abc import Iterator
from io import BytesIO
from tempfile import TemporaryDirectory

from agentctl.admin.library.links import with_links
from agentctl.core.errors import AgentctlError, BadInput, TimedOut
from agentctl.core.files import MIB, open_regular
from agentctl.core.process import run_child
from agentctl.core.redaction import redact
from agentctl.store.library.content import MAX_FILES, BadContent, check_path, check_size
from agentctl.store.library.copies import MAIN_FILE, File

GIT_SECONDS = 120
_MAX_LISTING_BYTES = 64 * MIB
_GIT_LINK = "120000"
# What tools leave beside a person's files.
_LITTER = {".git", "__pycache__", ".DS_Store"}
_MAIN_NAMES = {name.lower() for name in MAIN_FILE.values()}
# A git hook that runs agentctl has these set for its own repository.
_OF_A_REPOSITORY = re.compile(r"GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|\w*OBJECT_DIR\w*)")
_GIT_ENVIRONMENT = {
    # Not `ext::`, whose URL is a command.
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}


def folder_files(top: str, inside: str | None) -> list[File]:
    """`top` may itself be a link, as its person typed it. A lone file is taken for a memory."""
    place = os.path.realpath(top)
    for part in inside.split("/") if inside else ():
        if os.path.islink(place := os.path.join(place, part)):
            raise _linked_path(str(inside))
    if not stat.S_ISDIR(os.stat(place).st_mode):
        return [_file(place, _lone(place), None, 0)]
    names = os.listdir(place)
    if not _MAIN_NAMES.intersection(map(str.lower, names)):
        skills = [it for it in names if os.path.isfile(f"{place}/{it}/{MAIN_FILE['skill']}")]
        raise _no_main_file([os.path.join(inside or "", each) for each in skills])
    files: list[File] = []
    links: dict[str, str] = {}
    size = 0
    for count, (folder, name, path) in enumerate(_walk(place, None, "")):
        if count > MAX_FILES * 10:
            check_size(count, size)
        if name and stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
            target = os.readlink(name, dir_fd=folder)
            if target.startswith(f"{place}/"):
                target = "../" * path.count("/") + "./" + target.removeprefix(f"{place}/")
            links[path] = target
        elif name:
            files.append(_file(name, path, folder, size))
            check_size(len(files), size := size + len(files[-1].content))
    return with_links(files, links)


def _walk(name: str, parent: int | None, prefix: str) -> Iterator[tuple[int, str | None, str]]:
    """By descriptors, so that a folder cannot become a link meanwhile. A folder has no name."""
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield folder, None, prefix
        for each in sorted(set(os.listdir(folder)) - _LITTER):
            path, mode = check_path(prefix + each), os.lstat(each, dir_fd=folder).st_mode
            if stat.S_ISDIR(mode):
                yield from _walk(each, folder, f"{path}/")
            else:
                yield folder, each, path
    finally:
        os.close(folder)


def _file(name: str, path: str, folder: int | None, size_so_far: int) -> File:
    mode = os.lstat(name, dir_fd=folder).st_mode
    if not stat.S_ISREG(mode):
        raise BadContent(f"cannot take {path!r}: it is not a regular file", hint="take it out")
    descriptor, status = open_regular(name, os.O_NOFOLLOW, folder)
    with open(descriptor, "rb") as file:
        check_size(1, size_so_far + status.st_size)
        return File(path=path, content=file.read(status.st_size), is_executable=bool(mode & 0o100))


def git_files(url: str, ref: str | None, inside: str | None) -> tuple[list[File], str]:
    """And their commit. With no checkout, no filter or hook runs and no byte is converted."""
    with TemporaryDirectory(prefix="agentctl-library-") as folder:
        git = _Git(folder)
        git.run("init", "-q", "--bare", "--template=")
        commit = git.fetch(url, ref or "HEAD")
        listing = git.run("ls-tree", "-rlz", commit, "--", *([inside] if inside else []))
        blobs = _blobs(listing, inside)
        wanted = "".join(f"{blob}\n" for _, _, blob in blobs).encode()
        contents = BytesIO(git.run("cat-file", "--batch=%(objectsize)", stdin=wanted))
    files = [
        File(
            path=path,
            content=contents.read(int(contents.readline()) + 1)[:-1],
            is_executable=mode == "100755",
        )
        for path, mode, _ in blobs
    ]
    linked = {path for path, mode, _ in blobs if mode == _GIT_LINK}
    links = {it.path: os.fsdecode(it.content) for it in files if it.path in linked}
    return with_links([it for it in files if it.path not in linked], links), commit


def _blobs(listing: bytes, inside: str | None) -> list[tuple[str, str, str]]:
    """The path, mode and id of each, once the whole is known to be within the limits."""
    found, total = [], 0
    rows = [row.split("\t", 1) for row in os.fsdecode(listing).split("\0") if row]
    if not rows:
        raise BadInput(
            f"it has no {inside!r}" if inside else "its commit has no files",
            hint="check --path and --ref",
        )
    prefix = f"{inside}/" if inside else ""
    if not any(at == inside or at.removeprefix(prefix).lower() in _MAIN_NAMES for _, at in rows):
        ending = f"/{MAIN_FILE['skill']}"
        raise _no_main_file([at.removesuffix(ending) for _, at in rows if at.endswith(ending)])
    for facts, at in rows:
        (mode, kind, blob, size), path = facts.split(), at.removeprefix(prefix)
        if _LITTER.intersection(path.split("/")):
            continue
        if mode == _GIT_LINK and at == inside:
            raise _linked_path(at)
        if kind != "blob":
            raise BadContent(
                f"cannot take {path!r}: it is a submodule",
                hint="add it from its own repository, or commit its files in this one",
            )
        found.append((_lone(at) if at == inside else check_path(path), mode, blob))
        check_size(len(found), total := total + int(size))
    return found


class _Git:
    """A bare repository of our own. The person's settings apply, for their credentials."""

    def __init__(self, folder: str) -> None:
        self._command = ["git", f"--git-dir={folder}", "-c", f"core.hooksPath={os.devnull}"]
        self._deadline = time.monotonic() + GIT_SECONDS
        own = {key: it for key, it in os.environ.items() if not _OF_A_REPOSITORY.fullmatch(key)}
        self._environment = own | _GIT_ENVIRONMENT

    def fetch(self, url: str, ref: str) -> str:
        fetch = ("fetch", "-q", "--no-tags", "--no-recurse-submodules", "--no-auto-gc")
        try:
            self.run(*fetch, "--depth=1", "--", url, ref)
            ref = "FETCH_HEAD"
        except AgentctlError as error:
            if error.code != "git_failed" or not re.fullmatch(r"[0-9a-fA-F]{7,64}", ref):
                raise
            # No server is asked for a commit by the start of its id.
            self.run(*fetch, "--", url, "refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*")
        found = self.run("rev-list", "-1", f"{ref}^{{commit}}", "--")
        return found.decode().strip()

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        command, env = [*self._command, *arguments], self._environment
        try:
            done = run_child(command, stdin, self._deadline, _MAX_LISTING_BYTES, cwd="/", env=env)
        except FileNotFoundError:
            raise AgentctlError(
                "git is not on the PATH", hint="install git", code="no_git"
            ) from None
        except TimedOut:
            raise TimedOut(
                f"git took more than {GIT_SECONDS} seconds",
                hint="clone the repository, and add the skill's folder",
            ) from None
        if done.status:
            said = [it.removeprefix("fatal: ") for it in done.stderr.splitlines() if it.strip()]
            raise AgentctlError(
                redact(f"git says: {'; '.join(said[:2]) or f'status {done.status}'}"),
                hint="check the URL and --ref with `git ls-remote`. It cannot prompt here; "
                "for your SSH agent, use `sudo --preserve-env=SSH_AUTH_SOCK agentctl ...`",
                code="git_failed",
            )
        return done.stdout


def _lone(path: str) -> str:
    if not path.lower().endswith(".md"):
        raise BadContent("it is neither a folder nor a .md file", hint="name a skill's folder")
    return MAIN_FILE["memory"]


def _linked_path(path: str) -> BadContent:
    return BadContent(
        f"the path {path!r} has a link in it, which could lead out of the source",
        hint="give --path the place that the link leads to",
    )


def _no_main_file(skills: list[str]) -> BadContent:
    some = ", ".join(map(repr, sorted(skills)[:5]))
    return BadContent(
        "it has no SKILL.md or MEMORY.md at its top",
        hint=f"choose one of its skills with --path: {some}" if some else "name a skill's folder",
    )

"""Fetching a skill or a memory from a folder or a git repository, as the person behind sudo.

Their keys and credentials then work, and root neither opens a path in a home nor runs git.
"""

import os
import posixpath
import re
import subprocess
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agentctl.admin.library.trees import folder_files, git_files
from agentctl.core.errors import EXIT_FAILED, AgentctlError, BadInput
from agentctl.core.files import not_utf8
from agentctl.core.frontmatter import made_strict, parse_document
from agentctl.core.redaction import find_secrets
from agentctl.fleet.ssh.login import as_operator, operator
from agentctl.store.library.content import BadContent, check_paths, version_of
from agentctl.store.library.copies import MAIN_FILE, Copy, File, Kind
from agentctl.store.library.entries import Origin

_URL = re.compile(r"[\w+]+://|\w[\w.@-]*:")
# SSH needs its user's name. Over HTTP, that alone may be a token.
_CREDENTIALS = re.compile(r"^(?:(ssh://[^/:@]+):[^/]*(@)|((?!ssh:)[\w+]+://)[^/]*@)", re.IGNORECASE)
# No option, and no refspec.
_REF = re.compile(r"\w[^\s:*?\[\\^~]{0,255}")


class _Failure(msgspec.Struct, frozen=True):
    message: str
    hint: str
    code: str
    exit_status: int


class _Reply(msgspec.Struct, frozen=True):
    files: tuple[File, ...] = ()
    commit: str | None = None
    failure: _Failure | None = None


def origin_of(source: str, ref: str | None, path: str | None, base: Path = Path()) -> Origin:
    """From what a person typed, with any credentials still in it. It opens nothing."""
    source, ref, path = source.strip(), ref and ref.strip(), path and path.strip()
    if not source or not f"{source}{ref}{path}".isprintable():
        raise BadInput(
            "the source is empty, or has a character that cannot be shown",
            hint="name a folder, or a git URL",
        )
    if ref and not _REF.fullmatch(ref):
        raise BadInput(f"cannot use {ref[:80]!r} as a ref", hint="name a branch, a tag or a commit")
    if path and (path.startswith("/") or ".." in path.split("/")):
        raise BadInput(
            f"cannot use the path {path[:200]!r}: it could lead out of the source",
            hint="give it from the source's top, as in `skills/release-notes`",
        )
    is_url = bool(_URL.match(source))
    is_git = bool(is_url or ref or source.rstrip("/").endswith(".git"))
    if not is_url:
        home = operator().pw_dir if source.partition("/")[0] == "~" else None
        source = os.path.abspath(home + source[1:] if home else base / source)
    path = posixpath.normpath(path or ".")
    # A skill is its whole folder.
    if posixpath.basename(path) == MAIN_FILE["skill"]:
        path = posixpath.dirname(path) or "."
    elif not is_git and os.path.basename(source) == MAIN_FILE["skill"]:
        source = os.path.dirname(source)
    inside = None if path == "." else path
    return Origin(type="git" if is_git else "folder", source=source, ref=ref or None, path=inside)


def fetch(wanted: Origin) -> tuple[Copy, Origin]:
    """Gives the origin as it may be stored: with its commit, and without credentials."""
    source = _CREDENTIALS.sub(r"\1\2\3", wanted.source)
    if wanted.type == "git" and find_secrets(source):
        raise BadInput(
            "the URL seems to hold a secret, and every user can read the library",
            hint="give the secret to a git credential helper",
            code="secret_in_library",
        )
    reply = _as_the_person(wanted) if as_operator() else _read(wanted)
    if failure := reply.failure:
        cause = failure.message.replace(wanted.source, source)
        error = AgentctlError(f"cannot use {source}: {cause}", hint=failure.hint, code=failure.code)
        error.exit_status = failure.exit_status
        raise error
    origin = replace(wanted, source=source, commit=reply.commit)
    return _copy_of(reply.files, origin), origin


def fetch_named(name: str, wanted: Origin) -> tuple[Copy, Origin]:
    copy, origin = fetch(wanted)
    if copy.name != name:
        raise BadInput(
            f"{origin.source} calls itself {copy.name[:80]!r}, not {name!r}",
            hint="correct its `name`, or add it as an entry of its own",
        )
    return copy, origin


def _as_the_person(origin: Origin) -> _Reply:
    command, request = [sys.executable, "-I", "-B", "-m", __name__], msgspec.json.encode(origin)
    try:
        done = subprocess.run(command, input=request, capture_output=True, cwd="/", **as_operator())
        return msgspec.json.decode(done.stdout, type=_Reply)
    except OSError as error:
        cause = str(error.strerror)
    except msgspec.DecodeError:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    message = f"cannot run agentctl as {operator().pw_name}: {cause}"
    hint = "install agentctl where every user can run it"
    return _Reply(failure=_Failure(message, hint, "worker_failed", EXIT_FAILED))


def _read(origin: Origin) -> _Reply:
    try:
        if origin.type == "folder":
            return _Reply(tuple(folder_files(origin.source, origin.path)))
        files, commit = git_files(origin.source, origin.ref, origin.path)
        return _Reply(tuple(files), commit)
    except OSError as error:
        which = f"{error.filename!r}: " if error.filename not in (None, origin.source) else ""
        failed: AgentctlError = BadInput(
            f"{which}{error.strerror}",
            hint=f"check the path, and that {operator().pw_name} can read it without sudo",
            code="unreadable",
        )
    except AgentctlError as error:
        failed = error
    return _Reply(failure=_Failure(failed.message, failed.hint, failed.code, failed.exit_status))


def _copy_of(files: tuple[File, ...], origin: Origin) -> Copy:
    source = origin.source
    check_paths([file.path for file in files])
    for file in files:
        if file.content.startswith(b"version https://git-lfs.github.com/spec/"):
            raise BadContent(
                f"cannot take {file.path!r}: its content is in Git LFS",
                hint="run `git lfs pull` in a clone of the repository, and add the skill's folder",
            )
    named = {file.path.lower(): file for file in files}
    kind: Kind = "skill" if MAIN_FILE["skill"].lower() in named else "memory"
    main = named.pop(MAIN_FILE[kind].lower(), None)
    if not main or (kind == "memory" and named):
        raise BadContent(
            f"cannot use {source}: it has no file SKILL.md, and is not MEMORY.md alone",
            hint="for a memory, name the .md file itself",
        )
    try:
        text = re.sub(r"\r\n?", "\n", main.content.decode("utf-8-sig")).strip() + "\n"
    except UnicodeDecodeError:
        raise not_utf8(f"{main.path} of {source}") from None
    document = parse_document(text, Path(main.path))
    if not document.fields:
        raise BadContent(
            f"cannot use {source}: {document.fault or 'its front matter is empty'}",
            hint="start it with `---`, a line each for `name:` and `description:`, and `---`",
        )
    # With no name of its own, a runtime knows it by that of its folder or file.
    place = re.sub(r"(?i)\.(md|git)$", "", re.split("[/:]", origin.path or source.rstrip("/"))[-1])
    name = "-".join(document.fields.get("name", place).lower().split())
    name = name.replace("_", "-") if kind == "skill" else name
    values = {"name": name, "description": document.fields.get("description")}
    values["type"] = document.fields.get("type", "").lower() if kind == "memory" else None
    # Claude Code loads `description: Use when: ...`, and pi would drop the skill for it.
    wrong = {k: it for k, it in values.items() if it and document.strict.get(k, "").strip() != it}
    text = made_strict(text, wrong) if wrong else text
    files = (File(path=MAIN_FILE[kind], content=text.encode()), *named.values())
    files = tuple(sorted(files, key=lambda file: file.path))
    return Copy(name=name, kind=kind, version=version_of(files), files=files)


if __name__ == "__main__":
    asked = msgspec.json.decode(sys.stdin.buffer.read(), type=Origin)
    sys.stdout.buffer.write(msgspec.json.encode(_read(asked)))

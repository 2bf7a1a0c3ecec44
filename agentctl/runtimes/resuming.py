"""The command with which each runtime takes up one of its sessions again."""

import os
import shlex
from pathlib import Path
from typing import NamedTuple

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes import RUNTIMES, gemini, hermes, opencode
from agentctl.runtimes.transcripts import Transcript


class Resume(NamedTuple):
    words: list[str]
    # What leads the runtime to the session's account, where that is not the usual one.
    variables: dict[str, str]

    def __str__(self) -> str:
        assigned = (f"{name}={shlex.quote(value)}" for name, value in self.variables.items())
        return " ".join([*assigned, shlex.join(self.words)])


def resume_of(folder: Home, transcript: Transcript, session_id: str) -> Resume | None:
    """None if there is no known way. `folder` is the home as the transcript's account sees it."""
    # A transcript names its own id, which must not pass for an option.
    if session_id.startswith("-") or not session_id.isprintable():
        return None
    runtime = RUNTIMES[transcript.runtime]
    bare = Home(agent=folder.agent, path=folder.path, workspace=folder.path, env={})

    def moved(variable: str, place: Path, usual: Path) -> dict[str, str]:
        is_usual = place == usual or os.path.realpath(place) == os.path.realpath(usual)
        return {} if is_usual else {variable: str(place)}

    root = runtime.root(folder)
    account = moved(runtime.folder_variable, root, runtime.root(bare))
    match runtime.name:
        case "claude":
            return Resume(["claude", "--resume", session_id], account)
        case "codex":
            return Resume(["codex", "resume", session_id], account)
        case "copilot":
            return Resume(["copilot", "--resume", session_id], account)
        # Its variable names the folder above its own, whose name is fixed.
        case "gemini" if root.name == gemini.FOLDER:
            account = {name: str(root.parent) for name in account}
            return Resume(["gemini", "--resume", session_id], account)
        case "pi":
            named = session_id if _pi_finds(folder, transcript) else transcript.path
            return Resume(["pi", "--session", named], account)
        case "opencode":
            usual = opencode.data_folder(bare) / "opencode.db"
            account |= moved("OPENCODE_DB", Path(transcript.path), usual)
            return Resume(["opencode", "--session", session_id], account)
        # Hermes no longer reads the files that it kept before it had a database.
        case "hermes" if transcript.path.endswith(".db"):
            base = hermes.default_profile(root)
            # With no profile named it takes the active one, whatever HERMES_HOME says.
            is_plain = root == base == hermes.active_profile(base)
            profile = [] if is_plain else ["--profile", "default" if root == base else root.name]
            account = moved(runtime.folder_variable, base, hermes.base(bare))
            return Resume(["hermes", *profile, "--resume", session_id], account)
    return None


def _pi_finds(folder: Home, transcript: Transcript) -> bool:
    """By its id. Once it is told of another folder for sessions, it looks only there."""
    from agentctl.runtimes.pi import root
    from agentctl.runtimes.pi.sessions import moved_folders

    is_in_place = Path(transcript.path).parent.parent == root(folder) / "sessions"
    return is_in_place and not moved_folders(folder, Problems(folder.agent))

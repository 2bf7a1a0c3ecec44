"""Where recall's PostgreSQL is."""

import os
from pathlib import Path

from agentctl.core.errors import AgentctlError, Unreadable
from agentctl.core.files import read_text
from agentctl.core.home import Home
from agentctl.core.writes import replace_file, storing
from agentctl.store.places import user_config_dir

# In the operator's folder for agentd, and in its own for an agent. Never in the ledger.
URL_FILE = "recall.url"

_MAX_URL_BYTES = 1 << 16


def own_url_path(home: Home) -> Path:
    return user_config_dir(home.path) / URL_FILE


def url_in(path: Path) -> str | None:
    try:
        url, mode = read_text(path, _MAX_URL_BYTES).strip(), os.stat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Unreadable.because(path, error) from error
    if mode & 0o077:
        raise AgentctlError(
            f"{path} is not used, since other users may read or change it",
            hint=f"run `chmod 600 {path}`",
            code="bad_settings",
        )
    return url or None


def keep_url(path: Path, url: str | None) -> str:
    """None removes it. A file that was there does not pass on its mode."""
    with storing(path):
        path.unlink(missing_ok=True)
    if url:
        replace_file(path, f"{url}\n".encode())
    return str(path)

"""Reading Codex's `config.toml`."""

import tomllib

from agentctl.core.files import read_text
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.codex import root
from agentctl.runtimes.settings import MAX_SETTINGS_BYTES, Settings

CONFIG_FILE = "config.toml"


def read_config(home: Home, problems: Problems) -> Settings:
    """A missing file holds no settings. Nor does a broken one, which is warned of."""
    path = root(home) / CONFIG_FILE
    with problems.reading(path):
        try:
            return tomllib.loads(read_text(path, MAX_SETTINGS_BYTES))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            problems.warn("bad_settings", f"ignored {path}, which is not valid TOML: {error}")
    return {}

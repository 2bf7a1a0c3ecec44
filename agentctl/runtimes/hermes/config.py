"""Reading Hermes's `config.yaml`."""

from pathlib import Path

from agentctl.core.files import MIB, read_text
from agentctl.core.problems import Problems
from agentctl.runtimes.settings import Settings, as_object
from agentctl.runtimes.yaml_settings import load_yaml

CONFIG_FILE = "config.yaml"


def read_config(root: Path, problems: Problems) -> Settings:
    """A missing file holds no settings. Nor does a broken one, which is warned of."""
    path = root / CONFIG_FILE
    with problems.reading(path):
        try:
            return as_object(load_yaml(read_text(path, MIB)))
        except (ValueError, RecursionError) as error:
            # The error's own text would quote the line, which may hold a key.
            mark = getattr(error.__cause__, "problem_mark", None)
            where = f" at line {mark.line + 1}" if mark else ""
            problems.warn("bad_settings", f"ignored {path}, which is not valid YAML{where}")
    return {}

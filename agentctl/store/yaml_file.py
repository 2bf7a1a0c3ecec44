"""Reading the YAML files that operators write."""

from pathlib import Path
from typing import Any

import yaml

from agentctl.core.files import MIB, read_text


def read_mapping(path: Path) -> dict[str, Any]:
    return dict(yaml.safe_load(read_text(path, MIB)) or {})

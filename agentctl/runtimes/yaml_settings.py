"""Reading a runtime's YAML as the runtime does, with errors that quote none of it."""

from typing import Any

import yaml


def load_yaml(text: str) -> Any:
    """Raises ValueError. PyYAML's own errors quote the line, which may hold a key."""
    try:
        return yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"{error.problem}{line}") from error
    except yaml.YAMLError as error:
        raise ValueError(error) from error
    # PyYAML converts a scalar without checking it.
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError) as error:
        raise ValueError("a date does not exist, or a value does not fit its `!!` tag") from error

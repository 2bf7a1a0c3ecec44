"""YAML, as the runtime reads it."""

from typing import Any

from agentctl.core.yaml_edit import edited
from agentctl.runtimes.settings import Settings
from agentctl.runtimes.yaml_settings import load_yaml

NAME = "YAML"


def parse(text: str) -> Any:
    settings = load_yaml(text)
    return {} if settings is None else settings


def render(settings: Settings, like: str) -> str:
    return edited(like, settings, parse)

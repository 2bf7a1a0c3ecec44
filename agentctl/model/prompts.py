"""The parts of a prompt: our instructions, and data that cannot pass for them."""

from pathlib import Path
from typing import Literal

from agentctl.verbs.answer import to_json


def instructions(package: Literal["learn", "think"], task: str) -> str:
    return (Path(__file__).parents[1] / package / f"prompts/{task}.md").read_text(encoding="utf-8")


def quoted(name: str, value: object) -> str:
    """Data for a prompt. It is one line of JSON, in which nothing can close the tags around it."""
    line = to_json(value).decode().replace("</", "<\\/")
    return f"<{name}>\n{line}\n</{name}>"

"""The prompts, which are the Markdown files of this folder."""

from pathlib import Path

from agentctl.verbs.answer import to_json


def instructions(name: str) -> str:
    return (Path(__file__).parent / f"{name}.md").read_text(encoding="utf-8")


def quoted(name: str, value: object) -> str:
    """Data for a prompt. It is one line of JSON, in which nothing can close the tags around it."""
    line = to_json(value).decode().replace("</", "<\\/")
    return f"<{name}>\n{line}\n</{name}>"

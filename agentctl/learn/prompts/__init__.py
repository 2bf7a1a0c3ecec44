"""The prompts, which are the Markdown files of this folder."""

from pathlib import Path

from agentctl.verbs.answer import to_json

# Opens every prompt, so that a session which one of our calls leaves behind can be told apart.
OWN_PROMPT_MARK = "[agentctl model call]"


def instructions(name: str) -> str:
    return (Path(__file__).parent / f"{name}.md").read_text(encoding="utf-8")


def quoted(name: str, value: object) -> str:
    """Data for a prompt. It is one line of JSON, in which nothing can close the tags around it."""
    line = to_json(value).decode().replace("</", "<\\/")
    return f"<{name}>\n{line}\n</{name}>"

"""TOML."""

import re
import tomllib
from functools import reduce
from operator import getitem

import tomlkit
from tomlkit.exceptions import TOMLKitError

from agentctl.core.edits import KeyEdit, edits
from agentctl.runtimes.settings import Settings

NAME = "TOML"


def parse(text: str) -> Settings:
    return tomllib.loads(text)


def render(settings: Settings, like: str) -> str:
    try:
        return reduce(_edited, edits(parse(like), settings), like)
    except TOMLKitError as error:
        raise ValueError(error) from error


def _edited(text: str, edit: KeyEdit) -> str:
    if edit.action == "add" and not edit.parents:
        # tomlkit would put in blank lines that it does not take out again.
        addition = tomlkit.dumps({edit.key: edit.value})
        if addition.startswith("["):
            return text + addition
        # Editors look for `#:schema` on the first line.
        return re.sub(r"\A(#:.*\n)*", lambda found: found[0] + addition, text)
    document = tomlkit.parse(text)
    edit.make_in(reduce(getitem, edit.parents, document))
    return document.as_string()

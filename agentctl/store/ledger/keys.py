"""Getting and changing one key of an entry: `model`, `labels.team`, `crons.nightly.prompt`."""

from collections.abc import Mapping
from typing import Any

from agentctl.core.errors import BadInput
from agentctl.store.ledger.entries import AgentEntry, Job
from agentctl.store.ledger.fields import UnknownKey
from agentctl.store.ledger.yaml_file import canonical, parse_value

_HINT = "docs/ledger.md lists the keys"


def value_at(fields: Mapping[str, Any], key: str) -> Any:
    top, inner, leaf = _parts(key)
    value = fields.get(top)
    if inner:
        value = _by_name(top, value).get(inner)
    return (value or {}).get(leaf) if leaf else value


def with_value(fields: Mapping[str, Any], key: str, text: str | None) -> dict[str, Any]:
    """None unsets the key. The result is still to be checked."""
    top, inner, leaf = _parts(key)
    value: Any = text
    if text and ((top == "crons" and not leaf) or (top == "labels" and not inner)):
        value = _structure(top, text)
    if not inner:
        return {**fields, top: value}
    members = _by_name(top, fields.get(top))
    if leaf and inner not in members:
        raise BadInput(
            f"there is no job {inner!r}",
            hint=f'add it whole: set crons.{inner} \'{{schedule: "0 6 * * *", prompt: "..."}}\'',
        )
    if leaf:
        members[inner] = {**members[inner], leaf: value}
    elif not value:
        members.pop(inner, None)
    else:
        members[inner] = {**value, "name": inner} if isinstance(value, dict) else value
    return {**fields, top: (members if top == "labels" else list(members.values())) or None}


def _parts(key: str) -> tuple[str, str, str]:
    top, _, inner = key.partition(".")
    top, leaf = canonical(top), ""
    if top not in AgentEntry.key_names() or (inner and top not in ("labels", "crons")):
        raise BadInput(str(UnknownKey(key, AgentEntry.key_names())), hint=_HINT)
    name, _, last = inner.rpartition(".")
    if top == "crons" and name:
        if canonical(last) not in Job.key_names():
            raise BadInput(str(UnknownKey(last, Job.key_names())), hint=_HINT)
        inner, leaf = name, canonical(last)
    return top, inner, leaf


def _by_name(top: str, value: Any) -> dict[str, Any]:
    return dict(value or {}) if top == "labels" else {job["name"]: job for job in value or ()}


def _structure(top: str, text: str) -> Any:
    value = parse_value(text, f"the value for {top}")
    if top == "labels" and isinstance(value, str) and "=" in value:
        pairs = (pair.partition("=") for pair in value.split(","))
        return {name.strip(): label for name, _, label in pairs}
    return value

"""Getting and changing one key of an entry: `model`, `labels.team`, `crons.nightly.prompt`."""

from collections.abc import Mapping, Sequence
from typing import Any

from agentctl.core.errors import BadInput
from agentctl.store.ledger.checking import (
    UnknownKey,
    canonical,
    is_not_blank,
    is_section,
    keys_of,
    shape_of,
)
from agentctl.store.ledger.entries import AgentEntry
from agentctl.store.ledger.prices import Price
from agentctl.store.ledger.rights import Permissions
from agentctl.store.ledger.yaml_file import parse_value

# The type that is looked in, and the key or the job's name that is looked for.
Step = tuple[Any, str]


def value_at(fields: Mapping[str, Any], key: str) -> Any:
    value: Any = fields
    for kind, name in _steps(key)[0]:
        value = _by_name(kind, value).get(name)
    return value


def with_value(fields: Mapping[str, Any], key: str, text: str | None) -> dict[str, Any]:
    """None unsets the key. The result is still to be checked."""
    steps, hint = _steps(key)
    if text is not None and is_not_blank(hint):
        # Its own check reads the pairs, and refuses what `labels` would let pass.
        top = steps[0][1]
        is_yaml = text.lstrip().startswith(("{", "[")) or "=" not in text
        return {**fields, top: (is_yaml and parse_value(text, f"the value for {top}")) or text}
    return _put(fields, steps, _structure(steps[0][1], hint, text) if text else None) or {}


def _put(held: Any, steps: Sequence[Step], value: Any) -> Any:
    (kind, name), *rest = steps
    members = _by_name(kind, held)
    if rest and kind is tuple and name not in members:
        raise BadInput(
            f"there is no job {name!r}",
            hint=f'add it whole: set crons.{name} \'{{schedule: "0 6 * * *", prompt: "..."}}\'',
        )
    if rest:
        value = _put(members.get(name), rest, value)
    elif kind is tuple and value and isinstance(value, dict):
        value = {**value, "name": name}
    members[name] = value
    if not (value or (is_section(kind) and kind is not Permissions)):
        del members[name]
    return (list(members.values()) if kind is tuple else members) or None


def _steps(key: str) -> tuple[list[Step], Any]:
    """Also gives the annotation of what they lead to. A label's or a job's name may have dots."""
    steps: list[Step] = []
    hint, rest = AgentEntry, key
    while rest or not steps:
        kind, arguments, _ = shape_of(hint)
        if is_section(kind):
            typed, _, rest = rest.partition(".")
            if (name := canonical(typed)) not in keys_of(kind):
                raise _unknown(typed if steps else key, kind)
            hint = keys_of(kind)[name]
        elif kind is dict or _is_list_of_sections(hint):
            hint = arguments[1 if kind is dict else 0]
            name, _, last = rest.rpartition(".")
            inner = shape_of(hint)[0]
            is_key = is_section(inner) and (kind is tuple or canonical(last) in keys_of(inner))
            name, rest = (name, last) if name and is_key else (rest, "")
            # A model is kept in lower case.
            name = name.lower() if inner is Price else name
        else:
            raise _unknown(key, AgentEntry)
        steps.append((kind, name))
    return steps, hint


def _unknown(key: str, kind: Any) -> BadInput:
    return BadInput(str(UnknownKey(key, keys_of(kind))), hint="docs/ledger.md lists the keys")


def _is_list_of_sections(hint: Any) -> bool:
    kind, arguments, _ = shape_of(hint)
    return kind is tuple and is_section(arguments[0])


def _by_name(kind: Any, value: Any) -> dict[str, Any]:
    return {job["name"]: job for job in value or ()} if kind is tuple else dict(value or {})


def _structure(top: str, hint: Any, text: str) -> Any:
    kind = shape_of(hint)[0]
    if not (kind is dict or is_section(kind) or _is_list_of_sections(hint)):
        return text
    value = parse_value(text, f"the value for {top}")
    if kind is dict and isinstance(value, str) and "=" in value:
        pairs = (pair.partition("=") for pair in value.split(","))
        return {name.strip(): label for name, _, label in pairs}
    return value

"""The kinds of value that the ledger holds, and how a file's mistakes are reported."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from agentctl.core.errors import did_you_mean
from agentctl.store.ledger.roster import SCHEMA
from agentctl.store.ledger.yaml_file import BadFile, Located, canonical

_SCHEDULE_WORDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CRON_RANGE = r"(\*(/\d+)?|(\d+|[a-z]{3})(-(\d+|[a-z]{3})(/\d+)?)?)"


def _matching(pattern: str, wanted: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:80]!r} is not {wanted}")
        return text

    return AfterValidator(check)


def _listed(value: object) -> object:
    """On the command line a list is `a, b` or `[a, b]`."""
    if not isinstance(value, str):
        return value
    return [each.strip(" '\"") for each in value.strip("[] ").split(",") if each.strip()]


def _command(text: str) -> str:
    shlex.split(text)
    return text


def _unquoted(value: object) -> object:
    if isinstance(value, str) and re.fullmatch("[“”„‘’].*[“”‘’]", value.strip()):
        raise ValueError(f"{value[:80]} is in curly quotes; use straight ones, or none")
    return value


def _schedule(text: str) -> str:
    from datetime import UTC, datetime

    from cronsim import CronSim, CronSimError

    text = " ".join(_SCHEDULE_WORDS.get(text.lower(), text).lower().split())
    # cronsim also takes seconds, L, W and #, for which cron would refuse the whole crontab.
    fields = text.split()
    if len(fields) != 5 or not all(re.fullmatch(_CRON_RANGE, r) for r in re.split("[ ,]", text)):
        raise ValueError(f"{text[:80]!r} is not the five fields of a cron line, as in '0 3 * * *'")
    try:
        CronSim(text, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"{text!r} has a {str(error).lower()}") from error
    return text


Lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
# To YAML they are part of the value, so a model or a label would silently be another.
Unquoted = BeforeValidator(_unquoted)
Listed = BeforeValidator(_listed)
Joined = BeforeValidator(lambda v: "\n".join(map(str, v)) if isinstance(v, list) else v)
Name = Annotated[
    str,
    _matching(
        r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}", "up to 64 ASCII letters, digits, `_`, `.` or `-`"
    ),
]
Login = Annotated[str, _matching(r"\w[\w.@-]{0,63}\$?", "a user's name")]
# These go into argv, where a leading dash would make an option.
Word = Annotated[str, _matching(r"[^\s\x00-\x1f-][^\s\x00-\x1f]{0,255}", "one word"), Unquoted]
Line = Annotated[str, _matching(r"[^\x00-\x1f\x7f]{1,4096}", "one line of text"), Unquoted]
Prose = Annotated[str, Field(min_length=1, max_length=100_000), _matching(r"[^\x00]*", "text")]
Place = Annotated[Line, _matching(r"(/|~/).*|~", "a path that starts with `/` or `~/`")]
Registry = Annotated[
    Line, _matching(r"(/|~/|\w+://|[\w.-]+@[\w.-]+:).*", "a git URL, or a path from `/` or `~/`")
]
Command = Annotated[Line, AfterValidator(_command)]
Schedule = Annotated[str, AfterValidator(_schedule)]
ScheduleOrOff = Annotated[str, Lower, AfterValidator(lambda s: s if s == "off" else _schedule(s))]
Count = Annotated[int, Field(ge=0, le=10**12)]
Positive = Annotated[int, Field(ge=1, le=10**6)]


class UnknownKey(ValueError):
    def __init__(self, key: str, known: Collection[str]) -> None:
        nearest = did_you_mean(key, known) or f"; the keys are {', '.join(known)}"
        super().__init__(f"there is no key {key[:80]!r}{nearest}")
        self.key = key


class Section(BaseModel):
    """A mapping whose keys may be in any letter case. A key with no value is not set."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, protected_namespaces=())

    @classmethod
    def key_names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return {} if given is None else given
        fields = {canonical(key): value for key, value in given.items()}
        if str(fields.get("schema") or SCHEMA) != str(SCHEMA):
            raise ValueError(f"its schema is {fields['schema']}, and this agentctl reads {SCHEMA}")
        for key in given:
            if canonical(key) not in cls.key_names():
                raise UnknownKey(key, cls.key_names())
        if len(fields) < len(given):
            raise ValueError("a key is given twice, in two spellings")
        return {key: value for key, value in fields.items() if value not in (None, "")}

    def given(self) -> dict[str, Any]:
        """What was set, as plain data."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


class Versioned(Section):
    version: int = Field(SCHEMA, alias="schema")

    def given(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **super().given()}

    def updated(self, **fields: Any) -> Self:
        """For values that code chose. `checked` is for what a person typed."""
        return self.model_validate(self.given() | fields)


Model = TypeVar("Model", bound=Section)


def checked(kind: type[Model], data: Any, source: object, runtimes: Collection[str]) -> Model:
    try:
        return kind.model_validate(data, context=runtimes)
    except ValidationError as error:
        first = error.errors()[0]
        raised = first.get("ctx", {}).get("error")
        place = [step for step in first["loc"] if step != "[key]"]
        line = _line_of(data, [*place, raised.key] if isinstance(raised, UnknownKey) else place)
        cause = str(raised) if raised else _in_words(first["type"], first["msg"])
        where = f"{'.'.join(map(str, place))}: " if place else ""
        raise BadFile(source, line, where + cause) from None


def _in_words(kind: str, message: str) -> str:
    if kind in ("model_type", "dict_type"):
        return "it must be made of `key: value` lines"
    if kind in ("tuple_type", "list_type"):
        return "it must be a list"
    message = message.replace("Input should", "it must").replace("Field required", "it is missing")
    return message.replace("a valid string", "text").partition(", unable to")[0]


def _line_of(data: Any, place: Sequence[str | int]) -> int | None:
    line = None
    for step in place:
        if isinstance(data, Located):
            typed = {canonical(key): key for key in data}
            if (key := step if step in data else typed.get(str(step))) is None:
                return line or min(data.lines.values(), default=None)
            line, data = data.lines[str(key)], data[str(key)]
        elif isinstance(data, list) and isinstance(step, int):
            data = data[step]
            line = min(data.lines.values(), default=line) if isinstance(data, Located) else line
    return line

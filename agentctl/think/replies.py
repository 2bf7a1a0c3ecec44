"""What the model may answer at each stage of a run. Its text is redacted and cut as it is read."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StringConstraints

from agentctl.core.redaction import redact
from agentctl.store.thinking import Advice

MAX_THOUGHT_CHARS = 2000
MAX_LINE_CHARS = 500
MAX_INSIGHTS = 5
MAX_QUESTIONS = 5


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _share(value: Any) -> Any:
    """0.8, 80 and "80%" are one value. 8 could be out of 10 or of 100, and so is refused."""
    if not isinstance(value, str | int | float):
        return value
    number = float(str(value).strip().removesuffix("%"))
    return number / 100 if number > 10 or "%" in str(value) else number


def _first(most: int) -> BeforeValidator:
    return BeforeValidator(lambda value: value[:most] if isinstance(value, list) else value or [])


_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_OneLine = AfterValidator(lambda text: cut(" ".join(redact(text).split()), MAX_LINE_CHARS))
Line = Annotated[_Text, _OneLine]
Remark = Annotated[str, BeforeValidator(lambda value: str(value or "")), _OneLine]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_share)]
Open = Annotated[
    list[Remark], _first(MAX_QUESTIONS), AfterValidator(lambda it: [*filter(None, it)])
]


class Score(BaseModel):
    complexity: Annotated[int, Field(ge=1, le=10)]
    reason: Remark = ""
    question: Remark = ""


class Step(BaseModel):
    thought: Annotated[_Text, AfterValidator(lambda text: cut(redact(text), MAX_THOUGHT_CHARS))]
    questions: Open = []


class Judgement(BaseModel):
    confidence: Share
    novelty: Share
    weakness: Remark = ""
    advice: Annotated[
        Advice, BeforeValidator(lambda word: str(word).strip().lower().replace("distill", "distil"))
    ] = "continue"


class Conclusion(BaseModel):
    text: Line
    confidence: Share


class Distilled(BaseModel):
    insights: Annotated[list[Conclusion], _first(MAX_INSIGHTS)]
    questions: Open = []

"""One model call: no tools, a bounded prompt, a budget, and a reply that is checked."""

import os
import re
import shlex
import time
from typing import TypeVar

from msgspec.structs import replace
from pydantic import BaseModel, ValidationError

from agentctl.core.errors import AgentctlError
from agentctl.core.files import MIB
from agentctl.core.jsonl import valid_utf8
from agentctl.core.redaction import redact
from agentctl.core.times import now
from agentctl.fleet.child import run_child
from agentctl.learn.budget import ModelUnavailable, check_budget
from agentctl.learn.learner import Learner
from agentctl.learn.locks import locked
from agentctl.store.spend import Call, spend_log

Reply = TypeVar("Reply", bound=BaseModel)

MAX_PROMPT_CHARS = 120_000
MAX_REPLY_BYTES = MIB
CHARS_PER_TOKEN = 3


class BadReply(AgentctlError):
    """The model answered, but not in the form that was asked for."""

    code = "bad_reply"

    def __init__(self, cause: str, text: str) -> None:
        super().__init__(
            f"cannot use the model's reply: {cause}",
            hint="if it keeps happening, set another model",
        )
        self.cause = cause
        self.text = text


def ask_model(learner: Learner, runtime: str, task: str, prompt: str, form: type[Reply]) -> Reply:
    """`prompt` must be built from redacted text. Raises BadReply or ModelUnavailable."""
    return parse_reply(_call(learner, runtime, task, prompt), form)


def parse_reply(text: str, form: type[Reply]) -> Reply:
    """The JSON object, with or without a code fence or some words around it."""
    import json

    decoder = json.JSONDecoder(strict=False)
    cause = "it holds no JSON object"
    for start in list(re.finditer(r'\{\s*["}]', text))[:1]:
        try:
            value = decoder.raw_decode(text, start.start())[0]
            return form.model_validate_json(valid_utf8(json.dumps(value, ensure_ascii=False)))
        except ValidationError as error:
            cause = "; ".join(
                f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5]
            )
        except (ValueError, RecursionError) as error:
            cause = f"it is not valid JSON: {error}"
    raise BadReply(cause, text)


def _call(learner: Learner, runtime: str, task: str, prompt: str) -> str:
    if len(prompt) > MAX_PROMPT_CHARS:
        raise AgentctlError(
            f"the {task} prompt is longer than {MAX_PROMPT_CHARS:,} characters",
            hint="this is a bug",
        )
    learner.problems.check_deadline()
    home, model = learner.home.path, None
    call = Call(
        id=os.urandom(6).hex(), phase="started", task=task, model=model, tokens=_estimate(prompt)
    )
    with locked(home, "spend"):
        check_budget(spend_log(home).read(learner.problems), learner.limits, call.tokens, model)
        spend_log(home).append(call)
    learner.calls += 1
    deadline = time.monotonic() + min(learner.limits.model_timeout, learner.problems.seconds_left())
    command = shlex.split(learner.limits.model_command or "")
    env = {**learner.home.env, "AGENTCTL_TASK": task, "AGENTCTL_MODEL": model or ""}
    done = run_child(command, valid_utf8(prompt), deadline, MAX_REPLY_BYTES, env=env)
    if done.status:
        cause = redact(done.stderr)[-300:]
        spend_log(home).append(replace(call, at=now(), phase="failed", error=cause))
        raise ModelUnavailable(f"the model call failed: {cause}", hint="check it")
    text = done.stdout.decode("utf-8-sig", "replace")
    tokens = call.tokens + _estimate(text)
    learner.tokens += tokens
    spend_log(home).append(replace(call, at=now(), phase="answered", tokens=tokens))
    return text


def _estimate(text: str) -> int:
    return len(text.encode(errors="replace")) // CHARS_PER_TOKEN + 1

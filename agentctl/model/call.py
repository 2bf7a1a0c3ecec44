"""One model call: no tools, a bounded prompt, a budget, and a reply that is checked."""

import json
import os
import re
from typing import TypeVar

from msgspec.structs import replace
from pydantic import BaseModel, ValidationError

from agentctl.core.errors import AgentctlError
from agentctl.core.figures import estimated_tokens
from agentctl.core.jsonl import valid_utf8
from agentctl.core.locks import locked
from agentctl.core.redaction import redact
from agentctl.core.times import now
from agentctl.model.budget import (
    ModelUnavailable,
    check_back_off,
    check_budget,
    recent_calls,
)
from agentctl.model.caller import through_command, through_runtime
from agentctl.model.route import home_for, model_for
from agentctl.model.spender import Spender
from agentctl.runtimes import RUNTIMES
from agentctl.runtimes.calls import Response
from agentctl.search.own_traces import OWN_PROMPT_MARK
from agentctl.store.journal.spend import SpentCall, spend_log
from agentctl.store.pauses import Paused, acting, check_not_paused

Reply = TypeVar("Reply", bound=BaseModel)

MAX_PROMPT_CHARS = 120_000

_OPENING = re.compile(r'\{\s*["}]')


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


def ask_model(spender: Spender, runtime: str, task: str, prompt: str, form: type[Reply]) -> Reply:
    """`prompt` must be built from redacted text. Raises BadReply or ModelUnavailable."""
    return parse_reply(ask_text(spender, runtime, task, prompt), form)


def ask_text(spender: Spender, runtime: str, task: str, prompt: str) -> str:
    """`prompt` must be built from redacted text. Raises ModelUnavailable or Paused.

    A call is spent, and so is journaled, in a dry run too.
    """
    if len(prompt) > MAX_PROMPT_CHARS:
        raise AgentctlError(
            f"the {task} prompt is longer than {MAX_PROMPT_CHARS:,} characters",
            hint="this is a bug",
        )
    spender.problems.check_deadline()
    with acting(spender.home.path):
        text = _paid_for(spender, runtime, task, prompt)
        check_not_paused(spender.home.path)
    return text


def _paid_for(spender: Spender, runtime: str, task: str, prompt: str) -> str:
    call = _start(spender, runtime, task, tokens_of(prompt))
    prompt = _marked(prompt)
    log = spend_log(spender.home.path)
    try:
        response = _make(spender, call, prompt)
    except Paused:
        # It stays `started`: paid for, and no failure.
        raise
    except AgentctlError as error:
        cause = redact(error.message)
        log.append(replace(call, at=now(), phase="failed", error=cause))
        code = error.code if isinstance(error, ModelUnavailable) else None
        raise ModelUnavailable(cause, hint=error.hint, code=code) from error
    tokens = response.tokens or call.tokens + estimated_tokens(response.text)
    spender.tokens += tokens
    if response.model and response.model != call.model:
        call = replace(call, model=response.model, asked_for=call.model or "")
    log.append(replace(call, at=now(), phase="answered", tokens=tokens))
    return response.text


def parse_reply(text: str, form: type[Reply]) -> Reply:
    """The first JSON object of that form, with or without a code fence or some words around it."""
    decoder = json.JSONDecoder(strict=False)
    cause, position = "it holds no JSON object", 0
    while start := _OPENING.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
            return form.model_validate_json(valid_utf8(json.dumps(value, ensure_ascii=False)))
        except ValidationError as error:
            cause = "; ".join(
                f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5]
            )
        except (ValueError, RecursionError) as error:
            # Looking on would take an object inside a broken one for the reply.
            raise BadReply(f"it is not valid JSON: {error}", text) from None
    raise BadReply(cause, text)


def _start(spender: Spender, runtime: str, task: str, tokens: int) -> SpentCall:
    can_call = runtime in RUNTIMES and RUNTIMES[runtime].has_calls
    if not can_call and not spender.settings.model_command:
        raise ModelUnavailable(
            f"cannot call a model through the runtime {runtime!r}",
            hint="run `agentctl agents set AGENT model_command ...`, and apply",
        )
    home = spender.home
    model = model_for(home, runtime, task, spender.by_hook).model
    with locked(home.path, "spend"):
        call = SpentCall(
            id=os.urandom(6).hex(),
            phase="started",
            task=task,
            model=model,
            via=None if spender.settings.model_command else runtime,
            tokens=tokens,
        )
        if call.via and home.is_one_folder:
            call = replace(call, account=valid_utf8(str(home.runtime_home)).decode())
        calls = recent_calls(home.path, spender.problems)
        check_budget(calls, spender.settings, call)
        if spender.backs_off:
            check_back_off(calls, call)
        spend_log(home.path).append(call)
    spender.calls += 1
    spender.on_call()
    return call


def _make(spender: Spender, call: SpentCall, prompt: str) -> Response:
    home = home_for(spender.home, call.via, call.task, spender.by_hook)
    seconds = min(spender.settings.model_timeout, spender.problems.seconds_left())
    if call.via:
        return through_runtime(home, RUNTIMES[call.via], call.model, prompt, seconds)
    command = spender.settings.model_command or ""
    return through_command(home, command, call.task, call.model, prompt, seconds)


def tokens_of(prompt: str) -> int:
    """What the budget is charged before the call."""
    return estimated_tokens(_marked(prompt))


def _marked(prompt: str) -> str:
    """The mark also keeps a leading `/` from being run as one of the runtime's commands."""
    return f"{OWN_PROMPT_MARK}\n\n{prompt}"

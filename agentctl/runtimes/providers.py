"""Why a provider refused a request, from the error's words: most runtimes keep nothing else."""

import re
from collections.abc import Iterable
from typing import Literal

from agentctl.core.events import Event
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.runtimes.hermes import dumps

Refusal = Literal["credit", "login", "rate_limit", "model"]

_MAX_CHARS = 2000


def _status(codes: str) -> str:
    """Only where runtimes print one, since any number may be a count of tokens."""
    return rf"(?:^|\b(?:status|http|code|error):? |\(|: )(?:{codes})\b(?![.,]\d| tokens)"


# In this order: a provider may send an empty account as 429, and a forbidden model as 403.
_WORDS: dict[Refusal, str] = {
    "credit": r"credit balance|out of (?:\w+ )?(?:credits|usage)|insufficient[ _](?:credit|quota"
    r"|balance|funds)|spend(?:ing)? limit|billing|payment required|" + _status("402"),
    "model": r"issue with the selected model|model_not_found|not_found_error|^model: \S+$"
    r"|not found: model|model is not supported",
    "login": r"invalid (?:x-)?api[ -]key|incorrect api key|authenticat(?:e|ion)|unauthorized"
    r"|not logged in|login expired|run /login|oauth token|access token could not be refreshed"
    r"|organization has been disabled|account is on hold|credentials expired|" + _status("401|403"),
    "rate_limit": r"rate[ _]limit|too many requests|usage limit|(?<!disk )quota"
    r"|you've (?:hit|reached) your .{0,40}limit|" + _status("429"),
}


def refusal_in(error: str) -> Refusal | None:
    """None for what is no refusal: a prompt that is too long, an outage, a person's interrupt."""
    # A rate limit may link to a page on billing, and a job's error may name any folder.
    text = re.sub(r"/(?!login\b)[\w.~-]+", "/", error[:_MAX_CHARS].strip().lower())
    return next((cause for cause, words in _WORDS.items() if re.search(words, text)), None)


def failed_calls(runtime: str, home: Home, problems: Problems) -> Iterable[Event]:
    """Those that its transcripts leave out, as the failed replies that other runtimes record."""
    return dumps.failed_calls(home, problems) if runtime == "hermes" else ()

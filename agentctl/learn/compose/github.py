"""A registry that is a search of GitHub. Only words of a list that we ship are ever sent."""

import re
import time
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import msgspec
from msgspec import Struct

from agentctl.core.errors import AgentctlError
from agentctl.core.home import Home
from agentctl.core.redaction import redact
from agentctl.learn.programs import ProgramFailed, run_program
from agentctl.runtimes.knowledge import SKILL_FILE
from agentctl.store.ledger.fields import GITHUB_SEARCH

PREFIX, EVERYWHERE = "github:", "github:*"
LEAST_KEYWORDS, MOST_KEYWORDS = 2, 4
MOST_RESULTS = 30

# What strangers chose is shown to a person, and to an agent over MCP, so it is only ever a path.
_PLACE = re.compile(rf"(?:(?!\.\.?/)[\w.-]+/){{2,}}{re.escape(SKILL_FILE)}", re.ASCII)
_PLACE_CHARS = 200
# Tests, patches, libraries, deploying, rebasing and running. What they give must be listed too.
_ENDINGS = (
    ("s$", ""),
    ("es$", ""),
    ("ies$", "y"),
    ("(ing|ed)$", ""),
    ("(ing|ed)$", "e"),
    (r"(.)\1(ing|ed)$", r"\1"),
)
_CAUSES = {
    "rate limit|HTTP 429": "GitHub's rate limit for searches is used up",
    "gh auth login|GH_TOKEN|HTTP 401": (
        "gh is not logged in; run `gh auth login` as the agent, or put GH_TOKEN in its `env_file`"
    ),
    "^cannot run gh: No such": "gh is not installed",
}


class Found(NamedTuple):
    name: str
    # OWNER/REPOSITORY/PATH
    place: str
    description: str


class _Repository(Struct):
    full_name: str


class _Match(Struct):
    fragment: str = ""


class _Item(Struct):
    path: str
    repository: _Repository
    text_matches: list[_Match] = []


class _Reply(Struct):
    items: list[_Item]
    incomplete_results: bool = False


def keywords_for(title: str, idea: str) -> tuple[str, ...]:
    """No shape tells a host's name or a password from a word, so a list says what may go."""
    found = tuple(dict.fromkeys(_listed_words(title)))
    if len(found) < LEAST_KEYWORDS:
        found = tuple(dict.fromkeys((*found, *_listed_words(idea))))[:LEAST_KEYWORDS]
    return found[:MOST_KEYWORDS] if len(found) >= LEAST_KEYWORDS else ()


def search(
    home: Home, registry: str, keywords: tuple[str, ...], seconds: float
) -> tuple[list[Found], bool]:
    """Also whether GitHub finished the search."""
    # The ledger has checked it, but a variable is taken as it is.
    if not re.fullmatch(GITHUB_SEARCH, registry):
        raise _unusable("write it as github:*, github:OWNER or github:OWNER/REPO")
    scope = registry.removeprefix(PREFIX)
    within = [] if registry == EVERYWHERE else [f"{'repo' if '/' in scope else 'user'}:{scope}"]
    query = " ".join([*keywords, f"filename:{SKILL_FILE}", *within])
    # `gh search code` is newer than Debian's gh. The query goes on stdin, which `ps` does not show.
    command = ["gh", "api", "-X", "GET", "search/code", "-F", "q=@-"]
    command += ["-F", f"per_page={MOST_RESULTS}"]
    command += ["-H", "Accept: application/vnd.github.text-match+json"]
    # Either would have gh colour the JSON.
    plain = {"CLICOLOR_FORCE": "0", "GH_FORCE_TTY": ""}
    try:
        said = run_program(home, command, time.monotonic() + seconds, query.encode(), env=plain)
        reply = msgspec.json.decode(said, type=_Reply)
    except ProgramFailed as error:
        known = (cause for sign, cause in _CAUSES.items() if re.search(sign, error.message))
        raise _unusable(next(known, error.message)) from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _unusable("GitHub's reply is no list of search results") from error
    return list(_skills(reply.items[:MOST_RESULTS])), not reply.incomplete_results


def _skills(items: list[_Item]) -> Iterator[Found]:
    for item in items:
        place = f"{item.repository.full_name}/{item.path}"
        if len(place) <= _PLACE_CHARS and _PLACE.fullmatch(place):
            # Any other fragment has the keywords only because they were searched for.
            text = "\n".join(it.fragment for it in item.text_matches)
            about = re.search(r"(?m)^description:(.{0,1024})", text)
            yield Found(place.split("/")[-2], place, about[1] if about else "")


def _listed_words(text: str) -> Iterator[str]:
    """Only those that stand alone: none from inside a path, an address, a flag or a qualifier."""
    for token in redact(text).lower().split():
        word = token.lstrip("(`'\"").rstrip(".,;:!?)`'\"")
        forms = (re.sub(ending, stem, word) for ending, stem in _ENDINGS)
        yield from [it for it in (word, *forms) if it in _vocabulary()][:1]


@cache
def _vocabulary() -> frozenset[str]:
    return frozenset(files("agentctl.learn.compose").joinpath("keywords.txt").read_text().split())


def _unusable(cause: str) -> AgentctlError:
    return AgentctlError(cause, hint="see the registries in docs/mining.md")

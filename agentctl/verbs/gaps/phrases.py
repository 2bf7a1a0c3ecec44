"""What the words of an event say of how the work went. The patterns know English alone."""

import re
from collections.abc import Iterator
from itertools import chain

MAX_ANCHOR_CHARS = 240
REFUSED = "connection refused"
# Anything longer is a new task or a paste, whatever words it holds.
_LONGEST_REMARK = 1200
_WORDS_OF_A_REASON = 5
_ERROR_CHARS = 20_000


class Cued:
    """A pattern of any case, which `re` is slow to search for. Each match holds one of the cues."""

    def __init__(self, cues: str, pattern: str) -> None:
        self.cues, self.pattern = cues.split("|"), re.compile(pattern, re.IGNORECASE)

    def may_be_in(self, text: str) -> bool:
        # To `re` these are an i and an s, but not to `lower`.
        if not text.isascii() and ("İ" in text or "ı" in text or "ſ" in text):
            return True
        return any(map(text.lower().__contains__, self.cues))

    def search(self, text: str) -> re.Match[str] | None:
        return self.pattern.search(text) if self.may_be_in(text) else None


_SENTENCE = re.compile(r"\S[^.!?\n]*+(?:[.!?](?!\s)[^.!?\n]*+)*[.!?]?")
_OPENS_A_CORRECTION = re.compile(
    r"(no|nope|wrong|stop)\b(?! (problem|worries|thanks|thank|need|rush|idea))[,.!:;—–-]"
    r"|(please )?(don['’]?t|do not|never|always|stop \w+ing)\b(?! (worry|mind|know|think))",
    re.IGNORECASE,
)
_CORRECTS = Cued(
    "wrong|incorrect| not |i said|i told|i asked|i meant|now on|next time|you should|you forgot"
    "|you missed|you broke|you keep|instead|we don|we never|we always|we only",
    r"\b(that|this|it)(['’]s| is) (wrong|incorrect|not (what|right|how|the))"
    r"|\bi (said|told you|asked (for|you)|meant)\b|\b(from now on|next time)\b"
    r"|\byou (should(n['’]?t| not)? have|shouldn['’]?t|forgot|missed|broke|keep)\b"
    r"|\buse\b.{1,60}(\binstead\b|,? not \w)|\bwe (don['’]?t|never|always|only) \w",
)
_PRAISES = Cued(
    "perfect|excellent|awesome|brilliant|exactly|well done| job| work|fixed it| did ",
    r"^\W*(perfect|excellent|awesome|brilliant|exactly|well done|(great|good|nice) (job|work))\b"
    r"|\b(that|it|this|everything) (works|worked|fixed it|did (it|the trick))\b(?!.*\?)",
)
_HEDGES = re.compile(r"\b(but|however|except|not|if|how|until|sure)\b|n['’]t\b", re.IGNORECASE)
# It opens with a literal, which `re` finds fast, and looks behind that for the word's start.
_DOES_NOT_KNOW = re.compile(
    r"I(?<!\wI)(?: (?:do not|don['’]t) (?:know (?:how|where|which)|have (?:access|a way|a tool))"
    r"|(?:['’]m| am) (?:not sure how|not familiar with|unable to|not able to)"
    r"| (?:could not|couldn['’]t|cannot|can['’]t) (?:figure out|work out|find a way|determine))\b"
)
_REASON_GIVEN = Cued(
    "rejection:|said:|feedback:",
    r"(?:reason for the rejection|the user said|following feedback):\s*(\S[^\n]*)",
)
# The runtime talking to the model about its own tools, or about a call that never ran.
_DEBRIS = re.compile(
    r"<tool_use_error>|InputValidationError|Validation failed for tool|Sibling tool call errored"
    r"|Cancelled|\[Request interrupted|(Operation|Command|Request was) aborted|Interrupted by user"
    r"|File (has not been read yet|has been (unexpectedly )?modified|content .* exceeds)"
    r"|String to replace not found|Could not find (the exact text|edits|oldString)"
    r"|Found \d+ (matches|occurrences)|No changes (to make|made)|(File|Path) does not exist|EISDIR"
    r"|ENOENT: no such file or directory, (open|access|stat)|File not found"
)
_NOISE = re.compile(
    r"(Error: )?(Exit code|Command exited with code|Process exited with code):? -?\d+$"
    r"|\(no output\)|warn|Traceback|at |File \"|[\W\d_]*$",
    re.IGNORECASE,
)
_EXCEPTION = re.compile(r"(E +)?[\w.]*(Error|Exception): ")
_NAMES_A_FAULT = Cued(
    "err|fatal|fail|denied|not|no such|can't|unable|invalid|unknown|missing|refused|panic|timed",
    r"error|fatal|fail|denied|not found|no such|cannot|can't|could not|unable|invalid|unknown"
    r"|missing|refused|panic|timed out|ERR\b",
)
_NO_NETWORK_CUES = (
    "resol|not known|servname|host|enotfound|eai_again|network is|unreach|dns |lookup|to api"
)
# These mean an outage on any line of an output. The next do so only as its fault.
_NO_NETWORK = Cued(
    _NO_NETWORK_CUES,
    r"could not resolve (host|proxy)|temporary failure (in name resolution|resolving)"
    r"|name or service not known|nodename nor servname|no such host|\b(ENOTFOUND|EAI_AGAIN)\b"
    r"|network is (unreachable|down)|no route to host|\bE(NET|HOST)UNREACH\b|dns error"
    r"|failed to (resolve '|lookup address)|unable to resolve host|error connecting to api\.",
)
_OUTAGES = {
    REFUSED: Cued(
        "refused|connect to",
        r"connection refused|ECONNREFUSED|(could ?n[o']t|cannot|can't) connect to",
    ),
    "network outage": Cued(
        f"{_NO_NETWORK_CUES}|timedout|timed out|timeout|reset|hang up|connect to",
        rf"{_NO_NETWORK.pattern.pattern}|\bE(TIMEDOUT|CONNRESET)\b|connection (reset|timed out)"
        r"|(i/o|handshake) timeout|socket hang up|failed to connect to|(read|operation) timed out",
    ),
    "service outage": Cued(
        "429|50|529|unavailable|gateway|too many|limit|overloaded|api error",
        r"\b(HTTP\S*|status( code)?|error|code|response)\W{1,3}E?(429|50[234]|529)\b(?![:.,]\d)"
        r"|service (temporarily )?unavailable|bad gateway|gateway time-?out|too many requests"
        r"|rate.?limit(ed| exceeded| reached|_error)|overloaded_error|\b50[234] server error"
        r"|\bis temporarily unavailable|API Error: 5\d\d|HTTP 500\b.*https://",
    ),
}
_IS_A_CHECK = Cued("assert|expected|fail", r"assert|expected|^FAIL")
_STILL_FAILS = re.compile(
    r"\b[1-9]\d* (failed|errors?)\b|^(FAIL|Traceback|fatal:|error[:\[]|npm (ERR!|error))"
    r"|\berror TS\d|command not found|\*\*\* .*Error \d",
    re.MULTILINE,
)


def correction_in(text: str) -> str | None:
    if len(text) > _LONGEST_REMARK:
        return None
    is_cued = _CORRECTS.may_be_in(text)
    for sentence in _SENTENCE.finditer(text):
        if _OPENS_A_CORRECTION.match(sentence[0]) or (is_cued and _CORRECTS.search(sentence[0])):
            # "No." needs the words that follow it.
            said = _anchor(sentence[0] if len(sentence[0]) > 20 else text[sentence.start() :])
            return said if " " in said else None
    return None


def steering_in(text: str) -> str | None:
    """What a person types after refusing a call may say what was wrong with it, in any words."""
    is_a_remark = len(text) <= _LONGEST_REMARK and len(text.split()) >= _WORDS_OF_A_REASON
    return _anchor(text).rstrip("\\ ") if is_a_remark else None


def reason_in(refusal: str) -> str | None:
    given = _REASON_GIVEN.search(refusal)
    return _anchor(given[1]) if given else None


def reason_of(typed: str) -> str:
    """Whatever a person types with a refusal corrects the agent."""
    return _anchor(typed.partition("\n")[0])


def praise_in(text: str) -> str | None:
    first = _SENTENCE.search(text[:_LONGEST_REMARK])
    is_praise = first and _PRAISES.search(first[0]) and not _HEDGES.search(text[:_LONGEST_REMARK])
    return _anchor(text) if is_praise else None


def admission_in(text: str) -> str | None:
    found = _DOES_NOT_KNOW.search(text)
    rest = found and _SENTENCE.match(text[found.start() : found.start() + MAX_ANCHOR_CHARS])
    return rest[0] if rest else None


def fault_in(output: str) -> str | None:
    """The line that says most about a failure. None if there is nothing in it to learn from."""
    if _DEBRIS.match(output.removeprefix("Error: ")):
        return None
    ends = f"{output[:_ERROR_CHARS]}\n{output[_ERROR_CHARS:][-_ERROR_CHARS:]}"
    every_line = [line.strip() for line in ends.splitlines()]
    lines = [line for line in every_line if not _NOISE.match(line)]
    # A traceback ends with its cause, and a compiler starts with it.
    ranked = chain(
        _lost_network(every_line) if _NO_NETWORK.may_be_in(ends) else (),
        filter(_EXCEPTION.match, reversed(lines)),
        filter(_NAMES_A_FAULT.search, lines),
        filter(outage_in, lines),
    )
    return next(map(_anchor, ranked), None)


def outage_in(fault: str) -> str | None:
    """The sort of outage that a fault shows. A test that expects an error shows none."""
    for sort, pattern in _OUTAGES.items():
        if pattern.search(fault):
            return None if _IS_A_CHECK.search(fault) else sort
    return None


def outage_line(text: str) -> str | None:
    return line if outage_in(line := _anchor(text)) else None


def shows_a_failure(output: str) -> bool:
    """For a command whose exit status was hidden, as by a pipe."""
    return bool(_STILL_FAILS.search(output[-_ERROR_CHARS:]))


def _lost_network(lines: list[str]) -> Iterator[str]:
    """Programs go on to blame something else, such as a package that they could not find."""
    found = next(filter(None, map(_NO_NETWORK.search, lines)), None)
    if found and not any(map(_IS_A_CHECK.search, lines)):
        yield found.string[0 if found.end() < MAX_ANCHOR_CHARS // 2 else found.start() :]


def _anchor(text: str) -> str:
    line = text.strip().partition("\n")[0].strip()
    return line if len(line) <= MAX_ANCHOR_CHARS else line[:MAX_ANCHOR_CHARS].rsplit(" ", 1)[0]

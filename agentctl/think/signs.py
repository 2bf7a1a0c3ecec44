"""What the hook can tell while the agent waits. It imports only `os`, which is loaded anyway.

Under `think/` of the state folder, an empty or tiny file stands for each thing that may need doing.
"""

import os

FOLDER = ".local/state/agentctl/think"
SETTINGS = ".config/agentctl/env"
# A run that has not ended.
ACTIVE = "active"
# A run whose insights no session has had. It holds its session's id, then its question's keywords.
UNREAD = "unread-v1"
# What each session has been told.
SESSIONS = "sessions"
NOTED = "noted"
SUGGESTED = "suggested"

MIN_COMPLEXITY = 7
# Only this much of a prompt is looked at.
MAX_CHARS = 8000

_COMMON = (
    "about after also and any are before but can could does for from get has have how into its "
    "just keep make not now our please should some than that the their them then there these they "
    "this use was were what when where which while who why will with would you your"
)
# Each group of word stems is one kind of difficulty, and counts once.
_HARD = (
    "why cause diagnos investigat debug myster unexplain",
    "design architect redesign refactor restructur rewrit migrat",
    "tradeoff trade compar versus alternativ decid choos strateg",
    "deadlock race concurren distribut consisten replica transaction",
    "intermittent flaky sometimes random occasional nondetermin still",
    "performance latenc scal optimi leak bottleneck throughput",
    "securit vulnerab downtime corrupt production outage compatib",
)


def words_in(text: str) -> list[str]:
    return "".join(it if it.isalnum() else " " for it in text[:MAX_CHARS].casefold()).split()


def keywords(text: str) -> set[str]:
    found: set[str] = set()
    for word in set(words_in(text)).difference(_COMMON.split()):
        # Chinese and Japanese put no spaces between words, so pairs of characters stand in.
        if any("\u3040" <= char <= "\u9fff" for char in word):
            found.update(word[at : at + 2] for at in range(len(word) - 1))
        elif len(word) > 2:
            found.add(word.removesuffix("s")[:7])
    return found


def estimate(prompt: str) -> int:
    """How hard a prompt looks, from 1 to 10. It is free, and only decides who is worth asking."""
    words = words_in(prompt)
    spaced = " " + " ".join(words)
    kinds = sum(any(f" {stem}" in spaced for stem in group.split()) for group in _HARD)
    return min(10, 1 + 2 * kinds + min(3, len(words) // 60))


def question_in(moment: str, prompt: str) -> str | None:
    """What a prompt that opens with `dream:` or "dream about" asks. None for any other."""
    if moment != "prompt":
        return None
    opening = prompt.lstrip("\ufeff").lstrip()
    if opening[:5].lower() != "dream":
        return None
    rest = opening[5:].lstrip()
    if opening[5:6].isspace() and rest[:5].lower() == "about" and rest[5:6].strip() in ("", ":"):
        return rest[5:].strip().removeprefix(":").lstrip()
    return rest[1:].strip() if rest.startswith(":") else None


def is_on(home: str) -> bool:
    """Only the ledger turns it on, as it spends money. A session may turn it off."""
    is_off = os.environ.get("DREAM_AUTO_ENABLED", "").strip().lower() in ("0", "false", "no", "off")
    return not is_off and _applied(home, "ENABLED") == "true"


def setting(home: str, name: str) -> str:
    return os.environ.get(f"DREAM_AUTO_{name}", "").strip() or _applied(home, name)


def needs_note(home: str, moment: str, session_id: str) -> bool:
    """Whether runs are under way, and the session has not been told."""
    is_opening = moment in ("session_start", "prompt")
    return is_opening and bool(marked(home, ACTIVE)) and not _is_told(home, session_id, NOTED)


def needs_suggestion(home: str, moment: str, session_id: str, prompt: str) -> bool:
    if moment != "prompt" or _is_told(home, session_id, SUGGESTED):
        return False
    least = setting(home, "MIN_COMPLEXITY")
    return estimate(prompt) >= (int(least) if least.isdecimal() else MIN_COMPLEXITY)


def marked(home: str, kind: str) -> list[str]:
    """The ids of the runs that are ACTIVE, or UNREAD."""
    try:
        return [it for it in os.listdir(os.path.join(home, FOLDER, kind)) if it.startswith("t-")]
    except OSError:
        return []


def relevant(home: str, session_id: str, text: str) -> list[str]:
    """The unread runs that bear on this text: the session's own, then those most like it."""
    if not (unread := marked(home, UNREAD)):
        return []
    words, ranked = keywords(text), []
    for run_id in unread:
        try:
            with open(os.path.join(home, FOLDER, UNREAD, run_id), "rb") as file:
                session, _, rest = file.read().decode(errors="replace").partition("\n")
        except OSError:
            continue
        wanted = rest.split()
        shared = len(words.intersection(wanted))
        is_own = bool(session) and session == session_id
        if is_own or shared >= min(4, max(2, len(wanted) / 4)):
            ranked.append((is_own, shared, run_id))
    return [run_id for *_, run_id in sorted(ranked, reverse=True)]


def told_path(home: str, session_id: str, what: str) -> str:
    name = "".join(it for it in session_id[:100] if it.isalnum() or it in "-_")
    return os.path.join(home, FOLDER, SESSIONS, f"{name}.{what}")


def _is_told(home: str, session_id: str, what: str) -> bool:
    return os.path.exists(told_path(home, session_id, what))


def _applied(home: str, name: str) -> str:
    """`apply` writes a switch or a number bare, so these need no parser."""
    try:
        with open(os.path.join(home, SETTINGS), "rb") as file:
            rest = file.read().partition(f"\nDREAM_AUTO_{name}=".encode())[2]
    except OSError:
        return ""
    return rest.partition(b"\n")[0].strip().decode(errors="replace")

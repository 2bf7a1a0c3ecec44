"""What a runtime runs for thinking: `python -I hook.py RUNTIME MOMENT [TEXT_KEY]`, JSON on stdin.

The agent waits for this, so it loads next to nothing unless it has something to say. All else is
left to a detached child. It exits 0 whatever happens: to Claude Code, status 2 blocks the prompt.
"""

import os
import sys

# `json` would bring `re`, and nearly double the wait.
from _json import scanstring

from agentctl.learn.hook import GUARD_VARIABLE, detach
from agentctl.think import signs

_SPEAKING = ("session_start", "prompt", "tool_error")
_WORKING = ("tool_error", "turn_end", "session_end")


def main(runtime: str, moment: str, text_key: str = "") -> None:
    if os.environ.get(GUARD_VARIABLE):
        return
    payload = "" if os.isatty(0) else sys.stdin.buffer.read().decode(errors="replace")
    home, session_id = os.path.expanduser("~"), _text_at(payload, "session_id")
    if not session_id or not signs.is_on(home):
        return
    text = _text_at(payload, text_key) if text_key else ""
    is_new = signs.needs_note(home, moment, session_id)
    if moment in _SPEAKING and (
        is_new
        or signs.question_in(moment, text) is not None
        or signs.needs_suggestion(home, moment, session_id, text)
        or (signs.setting(home, "MAX_INJECT") != "0" and signs.relevant(home, session_id, text))
    ):
        from agentctl.think.inject import reply

        sys.stdout.buffer.write(reply(runtime, moment, session_id, text, payload))
        sys.stdout.flush()
    if (moment in _WORKING or is_new) and detach():
        from agentctl.think.auto import act

        act(runtime, moment, session_id)


def _text_at(payload: str, key: str) -> str:
    """The first string under that key. Inside a string, the key's quotes would be escaped."""
    _, found, rest = payload.partition(f'"{key}":')
    start = len(payload) - len(rest.lstrip())
    return scanstring(payload, start + 1)[0] if found and payload.startswith('"', start) else ""


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    finally:
        os._exit(0)

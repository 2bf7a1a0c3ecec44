"""What a runtime runs at the end of each turn: `python -I hook.py RUNTIME`, with JSON on stdin.

The agent waits for this, so it imports nothing but `os` and `sys` until it has detached. It prints
nothing and exits 0 whatever happens: to Claude Code, status 2 means "go back to work".
"""

import os
import sys

# Set for every model call that agentctl makes, so that its hooks do nothing.
GUARD_VARIABLE = "AGENTCTL_REVIEW"
# Under the home. It exists while a review runs.
REVIEWING = ".local/state/agentctl/reviewing"


def main() -> None:
    if os.environ.get(GUARD_VARIABLE):
        return
    payload = b"" if os.isatty(0) else sys.stdin.buffer.read()
    # Looked at now: by the time that the child has started, that review may be over.
    was_reviewing = os.path.exists(os.path.join(os.path.expanduser("~"), REVIEWING))
    if detach():
        from agentctl.learn.burst import dream_after_a_burst
        from agentctl.learn.overdue import dream_if_overdue
        from agentctl.learn.review.turns import turn_ended

        turn_ended(sys.argv[1], payload, was_reviewing)
        dream_if_overdue()
        dream_after_a_burst(sys.argv[1])


def detach() -> bool:
    """True in a child that the runtime does not wait for, and False in the hook itself."""
    if os.fork():
        return False
    os.setsid()
    # A child that kept the runtime's pipes would keep the runtime waiting.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    os.closerange(3, 4096)
    os.nice(10)
    return True


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)

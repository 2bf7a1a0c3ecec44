"""Failures that a user can act on. Each has a stable code, a cause and the next step."""

from collections.abc import Iterable

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_DENIED = 3
EXIT_PARTIAL = 4
EXIT_DIFFERS = 5


class AgentctlError(Exception):
    """A request that could not be carried out. Match on `code`; show the message and `hint`."""

    code = "failed"
    exit_status = EXIT_FAILED

    def __init__(self, message: str, *, hint: str, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.code = code or self.code

    @staticmethod
    def unexpected(error: Exception) -> "AgentctlError":
        if isinstance(error, AgentctlError):
            return error
        return AgentctlError(
            f"unexpected {type(error).__name__}: {error}",
            hint="this is a bug; run the command again with AGENTCTL_DEBUG=1 to see where",
            code="internal",
        )

    def __reduce__(self) -> tuple[object, ...]:
        # Pickle would call the class with `args` alone, which breaks a caller's process pool.
        return type(self).__new__, (type(self), self.message), vars(self)


class BadInput(AgentctlError):
    code = "bad_input"
    exit_status = EXIT_BAD_INPUT


class Denied(AgentctlError):
    code = "denied"
    exit_status = EXIT_DENIED


class Unreadable(AgentctlError):
    """One file cannot be read. A verb reports it and goes on with the rest."""

    code = "unreadable"

    @classmethod
    def because(cls, path: object, error: OSError) -> "Unreadable":
        return cls(
            f"cannot read {path}: {error.strerror}",
            hint="check its owner and mode with `ls -ld`",
        )


class TimedOut(AgentctlError):
    """The work was stopped. A verb reports it and returns what it has found so far."""

    code = "timeout"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A clause that names the nearest choice, or nothing when none is near."""
    from difflib import get_close_matches

    nearest = get_close_matches(word.lower(), list(choices), n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""

"""The operator's record of each agent and host. Every query imports this, so it imports nothing."""

NAME_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"
NAME_IN_WORDS = "up to 64 ASCII letters, digits, `_`, `.` or `-`"
# Under the ledger's folder, while a change is being written.
PENDING = "history/pending.json"

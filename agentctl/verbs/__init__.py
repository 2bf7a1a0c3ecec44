"""The read-only queries, their rows, and the code that answers them for one home."""

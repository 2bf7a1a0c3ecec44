"""Noticing: the turn hook counts turns, and a small model reads them and notes candidates."""

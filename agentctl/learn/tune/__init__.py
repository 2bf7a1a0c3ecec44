"""Improving a learned skill or memory, by edits that must win on tasks they never saw."""

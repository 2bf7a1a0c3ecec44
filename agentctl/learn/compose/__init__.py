"""Composing: a model drafts a skill or a memory from a candidate's evidence."""

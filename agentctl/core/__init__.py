"""Errors, events, time, files and redaction: what every other layer stands on."""

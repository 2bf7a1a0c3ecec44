"""Ranked search of what was said: an index in each home, and a copy in PostgreSQL for a fleet."""

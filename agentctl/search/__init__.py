"""Live search: plan a pattern, scan bytes, confirm on decoded text."""

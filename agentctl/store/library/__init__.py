"""The library: skills and memories for a team, as the control host and each home keep them."""

"""Takes a query to the agents that it is for, and merges their answers."""

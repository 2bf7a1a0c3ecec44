"""The operator's record of each agent and host. Every query imports this, so it imports nothing."""

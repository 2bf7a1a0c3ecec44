"""`agentctl demo`: the real loop over a copy of the sample, with a scripted model."""

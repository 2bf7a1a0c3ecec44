"""agentd, the read-proxy: it lets those who may read an agent do so, and nothing else."""

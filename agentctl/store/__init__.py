"""The files that agentctl itself keeps."""

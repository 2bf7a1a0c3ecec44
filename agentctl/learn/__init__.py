"""The learning loop: notice ideas, compose skills and memory from them, and age out the unused."""

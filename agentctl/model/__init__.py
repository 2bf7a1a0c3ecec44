"""The one model call that learning and thinking share, and its budget."""

"""What the `library` commands do to the control host's records. `apply` then changes homes."""

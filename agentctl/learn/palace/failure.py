"""Apart from the client, which cannot be imported without the `mempalace` extra."""


class PalaceFailed(Exception):
    """It becomes a warning: a night needs no palace."""

"""The dream-cycle's two visits to MemPalace: before composing, and at the end of the night."""


class PalaceFailed(Exception):
    """It becomes a warning: a night needs no palace."""

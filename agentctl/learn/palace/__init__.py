"""The dream-cycle's two visits to MemPalace: before composing, and at the end of the night."""

"""Makes the home of an agent match its ledger entry."""

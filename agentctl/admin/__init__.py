"""What an operator changes from the control host: the ledger, the hosts, and rollouts to them."""

"""Enrolling hosts: on the host that asks, on the host that answers, and from an inventory."""

"""Output for people. It is imported only for tables, since its libraries load slowly."""

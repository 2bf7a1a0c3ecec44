"""`curate review`: the waiting lessons of a fleet, decided in the terminal."""

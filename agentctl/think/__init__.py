"""Background thinking. The hook imports this package, so it must import nothing."""

"""Tools that run many launches: compare and sweep."""

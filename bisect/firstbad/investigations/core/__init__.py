"""What every investigation works with: a session, an axis, and the search for a boundary."""

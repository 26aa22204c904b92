"""From requirements and a date to a lock."""

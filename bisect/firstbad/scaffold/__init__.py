"""A new repro's skeleton, filled in from a pasted report. That text is only ever read."""

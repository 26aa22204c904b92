"""One candidate end to end, through the store."""

"""From an environment that works to the newest one that does."""

"""Which dependency broke it, between two environments."""

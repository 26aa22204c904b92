"""Real GPUs: which there are, which a repro gets, and holding them while it runs."""

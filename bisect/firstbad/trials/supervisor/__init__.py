"""Launch ranks, supervise them, return evidence."""

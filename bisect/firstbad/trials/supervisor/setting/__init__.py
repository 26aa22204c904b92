"""What a probe sees: its folders, its variables and the mirror of the Hub."""

"""The libraries that fine-tuning brings, where they reach past torch for a GPU."""

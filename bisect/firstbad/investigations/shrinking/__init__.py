"""Cut a program down while it passes in one environment and shows its bug in another."""

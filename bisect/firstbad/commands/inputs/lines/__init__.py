"""Read the user's command line."""

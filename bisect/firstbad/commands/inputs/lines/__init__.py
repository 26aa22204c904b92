"""Read the user's command line, and write firstbad's own."""

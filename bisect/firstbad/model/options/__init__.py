"""What an option is, and the kinds of value that it may take."""

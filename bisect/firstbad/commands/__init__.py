"""The typed function behind each command. Nothing here prints."""

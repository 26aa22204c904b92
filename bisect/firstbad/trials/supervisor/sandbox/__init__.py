"""Keep a probe from the user's files, services and logins, and see what it reads."""

"""Read what users hand us: scripts, command lines, flags, lists of packages and issues."""

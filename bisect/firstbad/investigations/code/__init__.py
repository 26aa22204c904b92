"""Look inside a release: its commits, and the functions that changed."""

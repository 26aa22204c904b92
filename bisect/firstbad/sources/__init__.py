"""Candidates that come from no index: wheels, source folders and commits."""

"""Candidates, locks, and where packages come from."""

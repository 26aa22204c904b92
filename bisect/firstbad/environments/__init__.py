"""Candidate to lock to built environment, through uv."""

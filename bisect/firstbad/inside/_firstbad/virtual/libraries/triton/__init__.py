"""Triton. Its own front end checks each kernel, and its interpreter then runs it."""

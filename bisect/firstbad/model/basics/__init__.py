"""Dates, digests, paths, text and JSON, as every room handles them."""

"""Stored probes to Markdown, HTML and JUnit. Nothing here runs anything."""

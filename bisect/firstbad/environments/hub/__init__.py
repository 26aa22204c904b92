"""The Hugging Face Hub as probes get it: read-only, at one revision, each file fetched once."""

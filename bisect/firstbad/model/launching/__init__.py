"""Command lines: how a repro is started, and what a shell would run."""

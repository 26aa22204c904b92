"""A candidate against a baseline, repro by repro."""

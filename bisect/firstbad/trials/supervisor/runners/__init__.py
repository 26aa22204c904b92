"""`uv run` and its kin, for a probe that has its environment already.

This package also stands in for those programs in a shell, and goes into bundles. So it imports
nothing of ours, and runs on Python 3.8.
"""

"""Oracles for a program that raises nothing: the bug is a change from a reference."""

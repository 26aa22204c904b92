"""Read Python that is not ours, which may be broken or written for a newer interpreter."""

import ast
import warnings


def parsed(code: str | bytes) -> ast.Module:
    """Parse it without a warning. What cannot be parsed gives an empty module."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the last two: nested too deep
        return ast.Module([], [])

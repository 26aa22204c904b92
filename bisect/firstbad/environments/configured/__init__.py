"""Read the sources that are configured for uv, pip and Poetry.

uv cannot be asked for its own: it prints them only for debugging, and without their logins.
"""

"""Find the release that brought a bug, the one that fixed it, and the requirement to use."""

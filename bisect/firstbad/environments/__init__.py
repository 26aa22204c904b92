"""From a package's releases and commits to locks and built environments, through uv."""

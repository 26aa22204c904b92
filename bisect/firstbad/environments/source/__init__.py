"""From repositories, folders and source releases to wheels."""

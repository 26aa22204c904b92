"""Ask the indexes what they hold, and decide which one each package comes from."""

"""Read what a probe cost, and the lines and numbers that it printed."""

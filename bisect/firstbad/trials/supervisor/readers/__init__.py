"""Read what a probe left into its evidence."""

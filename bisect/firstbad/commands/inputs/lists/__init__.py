"""Read lists of packages: requirements, locks, projects and environments."""

"""List a package's releases, with dates and yanks."""

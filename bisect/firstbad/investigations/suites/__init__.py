"""Follow a suite test by test, and qualify a candidate."""

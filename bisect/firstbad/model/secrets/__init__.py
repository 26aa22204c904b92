"""Find the user's secrets, and take them out of all that is kept or published."""

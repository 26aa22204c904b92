"""Find which of the changes between two environments matter."""

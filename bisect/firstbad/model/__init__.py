"""The frozen types and the errors that all rooms share."""

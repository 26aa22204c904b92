"""Choose trials, and check what the searches find before anything is blamed."""

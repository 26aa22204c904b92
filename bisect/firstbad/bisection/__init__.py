"""Drive the pure searches with real probes, and check what they find before anything is blamed."""

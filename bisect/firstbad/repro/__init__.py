"""Read and validate a script's header and the flags into one frozen `Repro`."""

"""Start the processes of a probe, watch them, and end them."""

"""Where a probe runs: on this machine, behind a prefix such as `srun`, or on a Ray cluster."""

"""Process groups that keep NCCL's rules, on gloo."""

"""Run each operator on the CPU, by the rules of CUDA."""

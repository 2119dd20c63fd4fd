"""Solves a `Likelihood` under any blocks, from their compiled programs. Special kernels are in `fast.estimation`."""

"""Exact algorithms in numba for the problems that the built-in blocks define."""

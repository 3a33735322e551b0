"""Numba kernels, built once and kept as object files. They know no IR."""

"""Exact solvers: each plans once from a structure, for a runtime library to carry out."""

"""Approximations to a posterior, which run only when they are asked for."""

"""Markov chains on any target: their warm-up, their length and the verdict."""

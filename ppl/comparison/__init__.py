"""Pointwise likelihoods, and the ranking of models by them."""

"""Bayesian analysis of an experiment's metrics, with no model file."""

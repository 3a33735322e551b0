"""Bayesian analysis of A/B tests, with no model file."""

from importlib import resources


def standard_model() -> str:
    return resources.files("ppl.stdlib").joinpath("experiment.ppl").read_text("utf-8")

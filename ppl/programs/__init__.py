"""Inference for programs whose choices vary from run to run."""

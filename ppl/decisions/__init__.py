"""Choosing actions by their expected utility."""

"""Carrying out a plan, and computing the values that are reported."""
